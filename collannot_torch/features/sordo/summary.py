"""From a descriptor's values over time to a fixed number of statistics."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from collannot_torch.streams import Steps

STATISTICS = ("mean", "log_var", "dmean", "log_dvar")
VARIANCE_FLOOR = 1e-3
"""Descriptors are in units in which they vary by 0.1 to 1, so this is far below what music gives."""


def summary_names(descriptors: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{name}.{statistic}" for name in descriptors for statistic in STATISTICS)


def summarise(steps: Steps) -> Tensor:
    """`(batch, steps, dims)` to `(batch, dims × 4)`, in the order of `summary_names`. Sordo et al. 2011, §2.1.

    The mean and variance of x[t], then those of |x[t] − x[t−1]|, which is 0 where there is only one step.
    Variances span orders of magnitude between songs, and scaling them to 0–1 would leave all but a few songs
    near 0, so they are given as ln(variance + `VARIANCE_FLOOR`).
    """
    deltas = nn.functional.pad(steps.values.diff(dim=1).abs(), (0, 0, 0, 1)) * steps.mask.roll(-1, 1)[..., None]
    statistics = []
    for series in (steps, Steps(deltas, (steps.lengths - 1).clamp_min(1))):
        mean = series.mean()
        variance = Steps((series.values - mean[:, None]).square(), series.lengths).mean()
        statistics += [mean, (variance + VARIANCE_FLOOR).log()]
    return torch.stack(statistics, dim=2).flatten(1)
