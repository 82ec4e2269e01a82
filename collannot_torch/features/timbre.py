"""The 47 timbre values of a 20 ms frame (Duan et al. 2008, Section 3.1)."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from collannot_torch.features.onsets import SIZE
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import functional, mel_scale

BIN_KILOHERTZ = SAMPLE_RATE / SIZE / 1000
MEL_BANDS = 24
MFCCS = 8
ROLLOFF = 0.95
BLOCK = 1600
"""Frames described at once: few enough to stay in the cache."""

FLOOR = 1e-6
"""Added to each bin's power: 61 dB under white noise at the common loudness, and a little over 16-bit rounding."""

OCTAVES = [slice(low, high) for low, high in pairwise((0, 3, 5, 10, 20, 40, 80, 161))]
"""Bins of 50 Hz, split at 125, 250, 500, 1000, 2000 and 4000 Hz."""

COLUMNS = (
    *(f"mfcc_{order}" for order in range(MFCCS)),
    *("brightness", "bandwidth", "rolloff", "flux"),
    *(f"{name}_{band}" for name in ("peak", "valley", "contrast", "share", "flux") for band in range(len(OCTAVES))),
)


class Timbre(nn.Module):
    """8 MFCCs, 4 values of spectral shape and 5 for each of 7 octave bands, named by `COLUMNS`.

    The paper gives the total and not the layout. With power P and magnitude A = √P in each bin:

    - MFCCs: the orthonormal DCT of ln P in 24 mel bands, from order 0.
    - Brightness and bandwidth: the mean and the deviation of frequency, weighted by A, in kHz.
    - Rolloff: the frequency below which 95% of ΣP lies, in kHz.
    - Flux: ln Σ(A − A of the frame before)². The first frame repeats the second.
    - Peak and valley: ln P of a band's strongest and weakest bin; contrast is their difference. Jiang et al. 2002
      average the top and bottom 2% of the bins, which at this resolution is one bin.
    - Share: the square root of a band's part of ΣP. A band's flux is over its own bins, less ln of its ΣP.
    """

    dct: Tensor
    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        kilohertz = BIN_KILOHERTZ * torch.arange(SIZE // 2 + 1)
        self.mel = mel_scale(SIZE, MEL_BANDS)
        # `transforms.MFCC` would take a second STFT, and shares its decibel floor between the songs of a batch.
        dct = functional.create_dct(MFCCS, MEL_BANDS, "ortho")
        self.register_buffer("dct", dct.T[None].contiguous(), persistent=False)
        self.register_buffer("moments", kilohertz ** torch.arange(3)[None, :, None], persistent=False)

    def forward(self, power: Tensor) -> Tensor:
        """`(batch, frames, bins)` to `(batch, frames, 47)`."""
        # Blocks overlap by the one frame that flux looks back.
        blocks = [self.describe(power[:, start : start + BLOCK + 1]) for start in range(0, power.shape[1] - 1, BLOCK)]
        return torch.cat([blocks[0][:, :1], *(block[:, 1:] for block in blocks)], dim=1)

    def describe(self, power: Tensor) -> Tensor:
        power = power + FLOOR
        # With frames on the last axis, a reduction over a few bins runs on whole vectors of frames.
        bins = power.mT.contiguous()
        magnitude = bins.sqrt()
        peaks, valleys = per_octave(torch.amax, bins).log(), per_octave(torch.amin, bins).log()
        energies = per_octave(torch.sum, bins)
        changes = per_octave(torch.sum, magnitude.diff(dim=2).square_())
        changes = nn.functional.pad(changes, (1, 0), mode="replicate") + FLOOR
        rows = [
            self.dct @ self.mel(power.mT).log(),
            *self.centre_and_spread(magnitude),
            rolloff(power).mT,
            changes.sum(1, keepdim=True).log(),
            peaks,
            valleys,
            peaks - valleys,
            (energies / energies.sum(1, keepdim=True)).sqrt(),
            (changes / energies).log(),
        ]
        return torch.cat(rows, dim=1).mT

    def centre_and_spread(self, magnitude: Tensor) -> tuple[Tensor, Tensor]:
        total, first, second = (self.moments @ magnitude).split(1, dim=1)
        brightness = first / total
        return brightness, (second / total - brightness.square()).sqrt()


def per_octave(reduce: Callable[[Tensor, int], Tensor], bins: Tensor) -> Tensor:
    """`(batch, bins, frames)` to `(batch, 7, frames)`."""
    return torch.stack([reduce(bins[:, band], 1) for band in OCTAVES], dim=1)


def rolloff(power: Tensor) -> Tensor:
    """`(batch, frames, bins)` to `(batch, frames, 1)`. A bin's power is spread over its width, to give a gradient."""
    cumulative = power.cumsum(2)
    target = ROLLOFF * cumulative[..., -1:]
    crossing = torch.searchsorted(cumulative, target).clamp_max(power.shape[2] - 1)
    excess = (cumulative.gather(2, crossing) - target) / power.gather(2, crossing)
    return (crossing + 0.5 - excess) * BIN_KILOHERTZ
