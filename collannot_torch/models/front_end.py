"""A learnable path from waveforms to log-mel patches, which starts as the one that musicnn was trained on."""

import math

import torch
from torch import Tensor, nn
from torchaudio.transforms import Spectrogram

from collannot_torch.features.backbones.musicnn.log_mel import BANDS, HOP, WINDOW, compress
from collannot_torch.features.settings import SAMPLE_RATE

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
        self.spectrogram = Spectrogram(WINDOW, hop_length=HOP, power=None, center=False)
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
        power = (spectra.real.square() + spectra.imag.square()) @ self.filters()
        level = (power.mean(1, keepdim=True) + QUIET_POWER) / TYPICAL_POWER
        return compress(power * level.pow(-self.adaptation))
