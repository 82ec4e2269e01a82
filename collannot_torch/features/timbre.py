"""The 47 timbre values of a 20 ms frame (Duan et al. 2008, Section 3.1)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torchaudio.functional import create_dct

from collannot_torch.features.onsets import SIZE
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import mel_filters

BIN_KILOHERTZ = SAMPLE_RATE / SIZE / 1000
MEL_BANDS = 24
MFCCS = 8
ROLLOFF = 0.85

FLOOR = 1e-6
"""Added to each bin's power: 61 dB under white noise at the common loudness, and a little over 16-bit rounding."""

OCTAVES = [slice(low, high) for low, high in pairwise((0, 3, 5, 10, 20, 40, 80, 161))]
"""Bins of 50 Hz, split at 125, 250, 500, 1000, 2000 and 4000 Hz."""

COLUMNS = (
    *(f"mfcc_{order}" for order in range(MFCCS)),
    *("brightness", "bandwidth", "rolloff", "flux"),
    *(f"{name}_{band}" for name in ("peak", "valley", "contrast", "level", "share") for band in range(len(OCTAVES))),
)
LEVELS = slice(COLUMNS.index("level_0"), COLUMNS.index("share_0"))


class Timbre(nn.Module):
    """8 MFCCs, 4 values of spectral shape and 5 for each of 7 octave bands, named by `COLUMNS`.

    The paper gives the total and not the layout. With power P and magnitude A = √P in each bin:

    - MFCCs: the orthonormal DCT of ln P in 24 mel bands, from order 0.
    - Brightness and bandwidth: the mean and the deviation of frequency, weighted by A, in kHz.
    - Rolloff: the frequency below which 85% of ΣA lies, in kHz.
    - Flux: ln Σ(A − A of the frame before)².
    - Peak and valley: ln P of a band's strongest and weakest bin; contrast is their difference. Jiang et al. 2002
      average the top and bottom 2% of the bins, which at this resolution is one bin.
    - Level: ln of a band's mean P. Share: the square root of its part of ΣP.
    """

    mel: Tensor
    dct: Tensor
    octaves: Tensor
    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        octaves = torch.block_diag(*(torch.ones(band.stop - band.start, 1) for band in OCTAVES))
        kilohertz = BIN_KILOHERTZ * torch.arange(len(octaves))[:, None]
        self.register_buffer("mel", mel_filters(SIZE, MEL_BANDS), persistent=False)
        self.register_buffer("dct", create_dct(MFCCS, MEL_BANDS, "ortho"), persistent=False)
        self.register_buffer("octaves", octaves, persistent=False)
        self.register_buffer("moments", kilohertz ** torch.arange(3), persistent=False)

    def forward(self, power: Tensor) -> Tensor:
        """`(batch, frames, bins)` to `(batch, frames, 47)`."""
        power = power + FLOOR
        mfccs = (power @ self.mel).log() @ self.dct
        return torch.cat([mfccs, *self.shape(power.sqrt()), *self.contrast(power)], dim=2)

    def shape(self, magnitude: Tensor) -> list[Tensor]:
        total, first, second = (magnitude @ self.moments).split(1, dim=2)
        brightness = first / total
        bandwidth = (second / total - brightness.square()).sqrt()
        change = torch.linalg.vector_norm(magnitude.diff(dim=1), dim=2, keepdim=True).square()
        flux = (nn.functional.pad(change, (0, 0, 1, 0), mode="replicate") + FLOOR).log()
        return [brightness, bandwidth, rolloff(magnitude), flux]

    def contrast(self, power: Tensor) -> list[Tensor]:
        peaks = torch.stack([power[..., band].amax(2) for band in OCTAVES], dim=2).log()
        valleys = torch.stack([power[..., band].amin(2) for band in OCTAVES], dim=2).log()
        energies = power @ self.octaves
        levels = (energies / self.octaves.sum(0)).log()
        return [peaks, valleys, peaks - valleys, levels, (energies / energies.sum(2, keepdim=True)).sqrt()]


def rolloff(magnitude: Tensor) -> Tensor:
    """`(batch, frames, 1)`, in kHz. A bin's magnitude is spread over its width, so that there is a gradient."""
    cumulative = magnitude.cumsum(2)
    target = ROLLOFF * cumulative[..., -1:]
    crossing = torch.searchsorted(cumulative, target)
    excess = (cumulative.gather(2, crossing) - target) / magnitude.gather(2, crossing)
    return (crossing + 0.5 - excess) * BIN_KILOHERTZ
