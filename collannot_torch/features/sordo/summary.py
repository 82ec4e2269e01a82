"""From a descriptor's values over time to a fixed number of statistics."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from collannot_torch.features.streams import Steps

STATISTICS = ("mean", "log_var", "dmean", "log_dvar")

VARIANCE_FLOOR = 1e-3
"""Descriptors are shares or logarithms, so a variance much under this says more about the codec than the music."""


def summary_names(descriptors: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{name}.{statistic}" for name in descriptors for statistic in STATISTICS)


def summarise(series: Steps) -> Tensor:
    """`(batch, steps, dims)` to `(batch, dims × 4)`, in the order of `summary_names`. Sordo et al. 2011, Section 2.1.

    The mean and variance of x(t), then those of |x(t) − x(t − 1)|. Variances span orders of magnitude between songs,
    and scaling them to 0–1 would leave all but a few songs near 0, so they are given as ln(variance + floor).
    """
    statistics = []
    for steps in (series, changes(series)):
        mean = steps.mean()
        variance = Steps((steps.values - mean[:, None]).square(), steps.lengths).mean()
        statistics += [mean, (variance + VARIANCE_FLOOR).log()]
    return torch.stack(statistics, dim=2).flatten(1)


def changes(series: Steps) -> Steps:
    """|x(t + 1) − x(t)|. A row of one step has one change, of 0."""
    inner = series.values.diff(dim=1).abs() * series.mask[:, 1:, None]
    return Steps(nn.functional.pad(inner, (0, 0, 0, 1)), (series.lengths - 1).clamp_min(1))
