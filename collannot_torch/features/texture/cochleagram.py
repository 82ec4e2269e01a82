"""What is audible in each of 64 mel bands, 50 times a second, and how those levels are distributed."""

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import functional
from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.bands import BandPowers, bells, pooled
from collannot_torch.features.texture.series import average, halved, moving_average, standardised

BANDS = 64
FRAME_RATE = 50


class Cochleagram(nn.Module):
    """ln(band power + 0.1 × the power around it + 0.03 × the band's mean power + 10⁻⁴), from 50 to 7,400 Hz.

    The three floors stand for masking. Codecs put their noise in the valleys next to loud sounds, where a plain
    logarithm would magnify it. The top stays clear of the range in which resamplers differ.
    """

    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        filters = functional.melscale_fbanks(257, 50, 7400, BANDS, SAMPLE_RATE)
        self.powers = BandPowers(512, SAMPLE_RATE // (2 * FRAME_RATE), filters)
        self.register_buffer("spread", 0.7 * bells(BANDS, 2) + 0.3 * bells(BANDS, 8), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Steps:
        """`(batch, frames, BANDS)`."""
        # Twice the frames, then smoothed: what is left barely depends on where the frames fall.
        power = halved(self.powers(waveforms, lengths))
        around = moving_average(power, reach=2) @ self.spread
        return Steps((power.values + 0.1 * around + (0.03 * power.mean()[:, None] + 1e-4)).log(), power.lengths)


def level_moments(cochleagram: Steps) -> Tensor:
    """`(batch, 64)`: the mean level in 32 regions, then its log deviation and its compressed skewness in 16."""
    scores, deviations = standardised(cochleagram, floor=0.02)
    skewness = average(scores.values**3, scores.lengths)
    return torch.cat([pooled(cochleagram.mean(), 32), pooled(deviations.log(), 16), pooled(skewness.asinh(), 16)], 1)
