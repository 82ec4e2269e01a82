"""Energy in bands of frequency: Bark bands, spectral contrast and MFCC."""

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.frames import Framing, Spectra
from collannot_torch.features.spectrum import functional, transforms

BARK_EDGES = (
    20, 100, 200, 300, 400, 510, 630, 770, 920, 1080, 1270,
    1480, 1720, 2000, 2320, 2700, 3150, 3700, 4400, 5300, 6400, 7000,
)  # fmt: skip
"""Zwicker's critical bands, in Hz. The last ends with the spectrum."""

OCTAVE_EDGES = (40, 200, 400, 800, 1600, 3200, 7000)
MEL_BANDS = 40
MFCCS = 13


def band_filters(frequencies: Tensor, edges: tuple[int, ...]) -> Tensor:
    """`(bins, bands)`: 1 where a bin lies between a band's edges."""
    limits = torch.tensor(edges)
    return ((frequencies[:, None] >= limits[:-1]) & (frequencies[:, None] < limits[1:])).float()


class Bands(nn.Module):
    """Columns are named after their band's lower edge in Hz.

    - `bark`: log₁₀ of a Bark band's power.
    - `contrast`: ln(mean power / mean magnitude²) in about an octave: 0.24 for noise, and more where there are peaks.
    """

    names = (*(f"bark_{edge}" for edge in BARK_EDGES[:-1]), *(f"contrast_{edge}" for edge in OCTAVE_EDGES[:-1]))
    sums: Tensor
    means: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        octaves = band_filters(framing.frequencies, OCTAVE_EDGES)
        self.register_buffer("sums", band_filters(framing.frequencies, BARK_EDGES), persistent=False)
        self.register_buffer("means", octaves / octaves.sum(0), persistent=False)

    def forward(self, spectra: Spectra) -> Tensor:
        """`(batch, frames, names)`."""
        contrast = (spectra.power @ self.means / (spectra.magnitude @ self.means).square()).log()
        return torch.cat([(spectra.power @ self.sums).log10(), contrast], dim=2)


class Cepstrum(nn.Module):
    """MFCC: the first 13 coefficients of the orthonormal DCT-II of log₁₀ power in 40 bands of HTK's mel scale."""

    names = tuple(f"mfcc_{index}" for index in range(MFCCS))
    cosines: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        frequencies = framing.frequencies
        self.mel = transforms.MelScale(MEL_BANDS, SAMPLE_RATE, 0.0, float(frequencies[-1]), framing.size // 2 + 1)
        self.mel.fb = self.mel.fb[: len(frequencies)]
        self.decibels = transforms.AmplitudeToDB()
        self.register_buffer("cosines", functional.create_dct(MFCCS, MEL_BANDS, "ortho") / 10, persistent=False)

    def forward(self, spectra: Spectra) -> Tensor:
        """`(batch, frames, names)`."""
        return self.decibels(self.mel(spectra.power.mT)).mT @ self.cosines
