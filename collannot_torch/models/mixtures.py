"""Many Gaussian mixtures over the same space, evaluated together.

A Gaussian's log density is linear in the monomials of `x` up to degree two, so all components of all mixtures are
one matrix product, and EM's sufficient statistics are sums of those same monomials.
"""

import math

import torch
from torch import Tensor, nn

from collannot_torch.features.streams import Steps

NEGLIGIBLE = -30.0
"""A log ratio below which a component counts for nothing. Stopping here also keeps slow subnormal numbers away."""

MIXTURES_AT_ONCE = 16
STEPS_AT_ONCE = 4096
"""Over the whole batch. Together they bound the memory, however long the songs and many the labels."""


def monomials(points: Tensor, full: bool) -> Tensor:
    """`[1, x, x²]` for points `(..., dims)`, or with `full`, `[1, x, xxᵀ]`."""
    squares = (points[..., :, None] * points[..., None, :]).flatten(-2) if full else points.square()
    return torch.cat([torch.ones_like(points[..., :1]), points, squares], -1)


def is_full(table: Tensor, dims: int) -> bool:
    """Whether a table with a column for each monomial stands for full covariances."""
    return table.shape[-1] > 1 + 2 * dims


def coefficients_of(weights: Tensor, means: Tensor, covariances: Tensor) -> Tensor:
    """What turns `monomials` into `log(weight × density)`. Covariances are `(..., dims)` or `(..., dims, dims)`."""
    if covariances.ndim > means.ndim:
        precision = torch.linalg.inv_ex(covariances).inverse
        linear, quadratic = (precision @ means[..., None])[..., 0], precision.flatten(-2)
        log_volume = covariances.logdet()
    else:
        linear, quadratic, log_volume = means / covariances, 1 / covariances, covariances.log().sum(-1)
    constant = weights.log() - (log_volume + means.shape[-1] * math.log(2 * math.pi) + (linear * means).sum(-1)) / 2
    return torch.cat([constant[..., None], linear, -quadratic / 2], -1)


def component_shares(coefficients: Tensor, terms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Evaluate `coefficients` `([batch,] mixtures, components, terms)` at monomials `(batch, steps, terms)`.

    Returns each component's unnormalised share `(batch, mixtures, components, steps)`, their sum, and the mixture's
    log density, both `(batch, mixtures, 1, steps)`.
    """
    flat = coefficients.flatten(-3, -2).expand(terms.shape[0], -1, -1)
    log_shares = torch.bmm(flat, terms.mT).unflatten(1, coefficients.shape[-3:-1])
    largest = log_shares.detach().amax(2, keepdim=True)
    shares = log_shares.sub_(largest).clamp_(min=NEGLIGIBLE).mul_(1 / math.log(2)).exp2_()  # Faster than exp.
    total = shares.sum(2, keepdim=True)
    return shares, total, largest + total.log()


class Mixtures(nn.Module):
    coefficients: Tensor
    """`(mixtures, components, terms)`, from `coefficients_of`."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("coefficients", torch.empty(0))

    def forward(self, points: Steps) -> Tensor:
        """Each song's mean log density per step under each mixture, `(batch, mixtures)`."""
        batch, _, dims = points.values.shape
        steps = max(1, STEPS_AT_ONCE // batch)
        weights = points.mask.to(points.values.dtype) / points.lengths[:, None]
        mean = weights.new_zeros(batch, len(self.coefficients))
        for values, weight in zip(points.values.split(steps, 1), weights.split(steps, 1), strict=True):
            terms = monomials(values, is_full(self.coefficients, dims)).flatten(0, 1)[None]
            densities = [component_shares(part, terms)[2] for part in self.coefficients.split(MIXTURES_AT_ONCE)]
            mean = mean + (torch.cat(densities, 1).view(-1, *weight.shape) * weight).sum(2).T
        return mean
