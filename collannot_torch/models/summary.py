"""A stream of any length to a few blocks of statistics of fixed width."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from collannot_torch.config import Statistic
from collannot_torch.features.streams import Steps
from collannot_torch.models.header import StreamShape
from collannot_torch.models.projection import Standardise

FEWEST_STEPS = 24
MOST_DIMS = 128
"""A shorter stream gets only its mean, and so does a wider one, such as an embedding."""

LAGS = (1, 2, 4, 8)
COVARIANCE_DIMS = 42
FLOOR = 0.05
"""Keeps the logarithm of a spread finite, in units of the spread over all songs."""


def mean(steps: Steps) -> Tensor:
    return steps.mean()


def change(steps: Steps) -> Tensor:
    """The log mean distance from one step to the next."""
    return (_mean_of((steps.values - _later(steps.values, steps, 1)).abs(), steps) + FLOOR).log()


def repetition(steps: Steps) -> Tensor:
    """Each column's circular autocorrelation at `LAGS`."""
    centred = _centred(steps)
    variance = _mean_of(centred.square(), steps) + FLOOR**2
    return torch.cat([_mean_of(centred * _later(centred, steps, lag), steps) / variance for lag in LAGS], 1)


def covariance(steps: Steps) -> Tensor:
    """The upper triangle of the covariance's matrix logarithm, in which Euclidean distance is meaningful."""
    centred = _centred(steps) * steps.mask[..., None]
    values, vectors = torch.linalg.eigh(centred.mT @ centred / steps.lengths[:, None, None])
    logarithm = (vectors * (values + FLOOR).log()[:, None]) @ vectors.mT
    rows, columns = torch.triu_indices(*logarithm.shape[1:], device=logarithm.device)
    return logarithm[:, rows, columns]


def _mean_of(values: Tensor, steps: Steps) -> Tensor:
    return Steps(values, steps.lengths).mean()


def _centred(steps: Steps) -> Tensor:
    return steps.values - steps.mean()[:, None]


def _later(values: Tensor, steps: Steps, lag: int) -> Tensor:
    places = (torch.arange(values.shape[1], device=values.device) + lag) % steps.lengths[:, None]
    return values.gather(1, places[..., None].expand_as(values))


_STATISTICS = {function.__name__: function for function in (mean, change, repetition, covariance)}


class Summary(nn.Module):
    basis: Tensor
    """`(dims, at most COVARIANCE_DIMS)`: the leading principal axes, along which covariance is taken."""

    def __init__(self, shape: StreamShape, wanted: Sequence[Statistic]) -> None:
        super().__init__()
        supported = wanted if shape.steps >= FEWEST_STEPS and shape.dims <= MOST_DIMS else ()
        self.statistics = list(dict.fromkeys(("mean", *supported)))
        self.standardise = Standardise()
        self.register_buffer("basis", torch.empty(0))

    def forward(self, steps: Steps) -> list[Tensor]:
        """One `(batch, width)` block for each of `statistics`."""
        values = self.standardise(steps.values)
        return [
            _STATISTICS[name](Steps(values @ self.basis if name == "covariance" else values, steps.lengths))
            for name in self.statistics
        ]
