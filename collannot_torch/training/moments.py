"""Fit standardisation and PCA in one pass over batches of vectors."""

from collections.abc import Iterable
from itertools import chain

import torch
from torch import Tensor

from collannot_torch.errors import CollannotError
from collannot_torch.models.layers import Projection, Standardise

CONSTANT = 1e-6
"""A column whose deviation is below this share of its mean differs by rounding alone."""

MOST_PCA_DIMS = 16_384


class Moments:
    """The mean, deviation and range of the rows of `(rows, dims)` batches.

    Sums are taken about the first batch's mean, so that they cannot cancel.
    """

    def __init__(self, batches: Iterable[Tensor], *, with_covariance: bool = False) -> None:
        first = next(batches := iter(batches))
        dims = first.shape[1]
        if with_covariance and dims > MOST_PCA_DIMS:
            raise CollannotError(f"PCA takes up to {MOST_PCA_DIMS:,} values per step, not {dims:,}")
        origin, low, high, count = first.double().mean(0), first[0], first[0], 0
        total, squares = origin.new_zeros(2, dims)
        products = origin.new_zeros(dims, dims) if with_covariance else None
        for batch in chain([first], batches):
            rows = batch.double() - origin
            count, total, squares = count + len(rows), total + rows.sum(0), squares + rows.square().sum(0)
            low, high = low.minimum(batch.amin(0)), high.maximum(batch.amax(0))
            if products is not None:
                products.addmm_(rows.T, rows)
        shift = total / count
        self.mean = (origin + shift).float()
        self.deviation = (squares / count - shift.square()).clamp(min=0).sqrt().float()
        self.range = high - low
        self.varies = self.deviation > CONSTANT * self.mean.abs() + 1e-30
        if products is not None:
            self.covariance = products / count - shift[:, None] * shift

    def inverse(self, spread: Tensor) -> Tensor:
        """A scale for each column, which drops the constant ones."""
        return torch.where(self.varies, 1 / spread, 0)

    def principal_axes(self, scale: Tensor) -> tuple[Tensor, Tensor]:
        """The scaled columns' variances along their principal axes, largest first, and the axes as columns."""
        variances, axes = torch.linalg.eigh(self.covariance * scale[:, None].double() * scale.double())
        return variances.flip(0).clamp(min=0).float(), axes.flip(1).float()


def fit_standardise(module: Standardise, moments: Moments) -> None:
    module.mean, module.scale = moments.mean, moments.inverse(moments.deviation)


def fit_projection(moments: Moments, spread: Tensor, variance: float) -> Projection:
    """Divide each column by `spread`, and keep the fewest components that hold this share of the variance."""
    if not moments.varies.any():
        raise CollannotError("all songs have the same features, so there is nothing to learn from")
    scale = moments.inverse(spread)
    variances, axes = moments.principal_axes(scale)
    kept = 1 + int((variances.cumsum(0) < min(variance, 1 - 1e-6) * variances.sum()).sum())
    projection = Projection(len(scale), kept)
    projection.mean, projection.basis = moments.mean, scale[:, None] * axes[:, :kept]
    return projection
