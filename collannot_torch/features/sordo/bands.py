"""Energy in bands: Bark bands, their contrast, and MFCC."""

import torch
from torch import Tensor, nn
from torchaudio.functional import create_dct, melscale_fbanks

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.frames import Frames, Framing

BARK_EDGES = (
    20,
    100,
    200,
    300,
    400,
    510,
    630,
    770,
    920,
    1080,
    1270,
    1480,
    1720,
    2000,
    2320,
    2700,
    3150,
    3700,
    4400,
    5300,
    6400,
    7700,
)
OCTAVE_EDGES = (20, 200, 400, 800, 1600, 3200, 7700)
MEL_BANDS = 40
MFCCS = 13


def band_filters(frequencies: Tensor, edges: tuple[int, ...]) -> Tensor:
    """`(bins, bands)`: 1 where a bin lies between a band's edges, in Hz."""
    limits = torch.tensor(edges)
    return ((frequencies[:, None] >= limits[:-1]) & (frequencies[:, None] < limits[1:])).float()


class Bands(nn.Module):
    names = (
        *(f"bark_{band}" for band in range(len(BARK_EDGES) - 1)),
        *(f"contrast_{band}" for band in range(len(OCTAVE_EDGES) - 1)),
        *(f"mfcc_{index}" for index in range(MFCCS)),
    )
    bark: Tensor
    octaves: Tensor
    mel: Tensor
    cosines: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        frequencies = framing.frequencies
        octaves = band_filters(frequencies, OCTAVE_EDGES)
        mel = melscale_fbanks(framing.size // 2 + 1, 0.0, float(frequencies[-1]), MEL_BANDS, SAMPLE_RATE)
        self.register_buffer("bark", band_filters(frequencies, BARK_EDGES), persistent=False)
        self.register_buffer("octaves", octaves / octaves.sum(0), persistent=False)
        self.register_buffer("mel", mel[: framing.bins], persistent=False)
        self.register_buffer("cosines", create_dct(MFCCS, MEL_BANDS, "ortho"), persistent=False)

    def forward(self, frames: Frames) -> Tensor:
        bark = (frames.power @ self.bark).log10()
        contrast = (frames.power @ self.octaves).log() - 2 * (frames.magnitude @ self.octaves).log()
        mfcc = (frames.power @ self.mel).log10() @ self.cosines
        return torch.cat([bark, contrast, mfcc], dim=2)
