"""The pattern in which onsets repeat, whatever the tempo."""

import torch
from torch import Tensor, nn

from collannot_torch.features.spectrum import autocorrelation
from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.bands import pooled
from collannot_torch.features.texture.series import average, centred_blocks, slope, standardised

BLOCK = 384
LAGS = 256
"""In frames: blocks of 7.7 s and lags of up to 5.1 s."""

PERIODS = range(15, 55)
"""The beat periods that are tried, in frames: 200 down to 56 beats a minute."""

MULTIPLES = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 3 / 2, 3, 1, 2, 4)
"""The last three choose the period."""


class Metre(nn.Module):
    """The autocorrelation of the onsets in 4 regions, at fractions and multiples of the beat period.

    It tells duple from triple and straight from swung. The period is a soft choice, not the beat tracker's, so that
    a near tie does not make the values jump.
    """

    lags: Tensor

    def __init__(self) -> None:
        super().__init__()
        lags = torch.tensor([[round(period * multiple) for multiple in MULTIPLES] for period in PERIODS])
        self.register_buffer("lags", lags, persistent=False)

    def forward(self, cochleagram: Steps) -> Tensor:
        """`(batch, 4 regions, MULTIPLES)`."""
        candidates = onset_autocorrelation(cochleagram)[..., self.lags]
        beat, two_beats, four_beats = candidates.mean(1)[..., -3:].unbind(-1)
        choice = (25 * (beat + 0.7 * two_beats + 0.5 * four_beats)).softmax(-1)
        return (choice[:, None, None] @ candidates)[:, :, 0]


def onset_autocorrelation(cochleagram: Steps) -> Tensor:
    """`(batch, 4 regions, LAGS)`: the mean over blocks, each near 1 at lag 0."""
    change, lengths = slope(cochleagram)
    onsets, _ = standardised(Steps(pooled(change.relu(), 4), lengths), floor=0.01)
    blocks, counts = centred_blocks(onsets, BLOCK)
    sums = autocorrelation(blocks, BLOCK + LAGS)[..., :LAGS]
    return average(sums / (sums[..., :1] + 1), counts)
