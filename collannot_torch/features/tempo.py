"""The beat period of an onset curve."""

import math

import torch
from torch import Tensor, nn

from collannot_torch.features.onsets import ONSET_RATE, interpolate
from collannot_torch.features.spectrum import autocorrelation

SLOWEST_BPM, USUAL_BPM, FASTEST_BPM = 45, 128, 225
PRIOR_OCTAVES = 1.4
CANDIDATES_PER_OCTAVE = 96
MULTIPLES = 4
"""A period is supported by repetition after 1, 2, 3 and 4 beats."""

SUPPORT_FLOOR = 0.01
"""Where nothing repeats, the prior decides and not rounding noise."""


class BeatPeriod(nn.Module):
    """The period τ that maximises p(τ) Σ_k r(kτ), with r the curve's autocorrelation.

    The prior p is log-normal around 128 BPM with a deviation of 1.4 octaves. Candidates lie 0.7% apart.
    """

    periods: Tensor
    lags: Tensor
    prior: Tensor

    def __init__(self) -> None:
        super().__init__()
        low, high = (int(CANDIDATES_PER_OCTAVE * math.log2(bpm / USUAL_BPM)) for bpm in (SLOWEST_BPM, FASTEST_BPM))
        octaves = torch.arange(low, high + 1) / CANDIDATES_PER_OCTAVE
        periods = 60 * ONSET_RATE / USUAL_BPM / 2**octaves
        self.register_buffer("periods", periods, persistent=False)
        self.register_buffer("lags", torch.outer(torch.arange(1, MULTIPLES + 1), periods).flatten(), persistent=False)
        self.register_buffer("prior", (-(octaves / PRIOR_OCTAVES).square() / 2).exp(), persistent=False)

    def forward(self, salience: Tensor) -> Tensor:
        """`(batch, frames)`, zero in the padding, to `(batch,)` in frames."""
        longest_lag = MULTIPLES * 60 * ONSET_RATE / SLOWEST_BPM + 1
        products = autocorrelation(salience, 2 ** math.ceil(math.log2(salience.shape[1] + longest_lag)))
        correlation = products / (products[:, :1] + 1)
        lags = self.lags.expand(salience.shape[0], -1)
        support = interpolate(correlation, lags).unflatten(1, (MULTIPLES, -1)).sum(1)
        return self.periods[((support.relu() + SUPPORT_FLOOR) * self.prior).argmax(1)]
