"""musicnn to be fine-tuned, behind a learnable front end that starts as the one it was trained on."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from collannot_torch.features.backbones.musicnn.features import TRAINING_RMS
from collannot_torch.features.backbones.musicnn.log_mel import BANDS, HOP, WINDOW, compress
from collannot_torch.features.backbones.musicnn.network import Musicnn
from collannot_torch.features.backbones.musicnn.pretrained import LIVE_FILTERS, load_musicnn
from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import squared_modulus, transforms
from collannot_torch.inference.potentials import full_precision

TYPICAL_POWER = 0.01
"""Of a mel band at musicnn's training level. Adaptation leaves a band of this power as it is."""

QUIET_POWER = 1e-4
"""Where the compression turns from linear to logarithmic. Adaptation does not raise what is quieter any further."""


def mel_corners() -> Tensor:
    """`(BANDS + 2,)` in hertz, evenly spaced on Slaney's scale: 15 mels to 1 kHz, then 27 for each factor of 6.4."""
    step = math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(SAMPLE_RATE / 2 / 1000) / step, BANDS + 2)
    return torch.where(mels < 15, mels * (1000 / 15), 1000 * ((mels - 15) * step).exp())


class FrontEnd(nn.Module):
    """`(batch, samples)` to `(batch, frames, 96)`. Each band has four parameters, and all start at zero.

    `shift` moves its triangular filter, in band spacings. `width` and `gain` are natural logarithms of factors on its
    width and power. With `adaptation` a, the power is multiplied by `(typical / the patch's mean in this band)^a`
    before it is compressed, as in per-channel energy normalisation.
    """

    corners: Tensor
    frequencies: Tensor

    def __init__(self, amplification: float) -> None:
        super().__init__()
        self.amplification = amplification
        self.spectrogram = transforms.Spectrogram(WINDOW, hop_length=HOP, power=None, center=False)
        self.register_buffer("corners", mel_corners(), persistent=False)
        self.register_buffer("frequencies", torch.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE), persistent=False)
        self.shift, self.width, self.gain, self.adaptation = (nn.Parameter(torch.zeros(BANDS)) for _ in range(4))

    def filters(self) -> Tensor:
        """`(bins, 96)`: triangles of area `exp(gain)`."""
        spacings = self.corners.diff()
        centres = self.corners[1:-1] + self.shift * (spacings[:-1] + spacings[1:]) / 2
        below, above = spacings[:-1] * self.width.exp(), spacings[1:] * self.width.exp()
        offsets = self.frequencies[:, None] - centres
        return (1 - torch.maximum(-offsets / below, offsets / above)).relu() * (2 * self.gain.exp() / (below + above))

    def forward(self, waveforms: Tensor) -> Tensor:
        spectra = self.spectrogram(waveforms * self.amplification).mT
        power = squared_modulus(spectra) @ self.filters()
        level = (power.mean(1, keepdim=True) + QUIET_POWER) / TYPICAL_POWER
        return compress(power * level.pow(-self.adaptation))


class MusicnnEncoder(nn.Module):
    """Maps patches `(patches, samples)` to all outputs of the networks `names`, side by side."""

    def __init__(self, names: Sequence[str], *, pretrained: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleDict({name: _Branch(name, pretrained) for name in names})

    def forward(self, patches: Tensor) -> Tensor:
        return torch.cat([branch(patches) for branch in self.branches.values()], 1)


class _Branch(nn.Module):
    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.front_end = FrontEnd(TRAINING_RMS[name] / TARGET_RMS)
        self.network = load_musicnn(name) if pretrained else Musicnn(LIVE_FILTERS[name])

    def forward(self, patches: Tensor) -> Tensor:
        with full_precision(patches):
            log_mel = self.front_end(patches)
        return torch.cat(self.network(log_mel), 1)
