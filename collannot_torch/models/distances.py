"""The four parts of the hybrid distance (Sordo et al. 2011, Section 3; Bogdanov et al. 2011).

Each takes two sets of songs and gives `(queries, references)`.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from collannot_torch.features.streams import Steps

TEMPO_MULTIPLES = 4
MULTIPLE_PENALTY = 2.0
VARIANCE_FLOOR = 1e-4
"""Relative to a Gaussian's mean variance; it keeps the covariance of a steady tone invertible."""


def squared_distances(queries: Tensor, references: Tensor) -> Tensor:
    """`(queries, references)`."""
    norms = queries.square().sum(1, keepdim=True) + references.square().sum(1)
    return norms.addmm_(queries, references.T, alpha=-2).clamp_(min=0)


def euclidean(queries: Tensor, references: Tensor) -> Tensor:
    return squared_distances(queries, references).sqrt_()


def timbre(queries: Tensor, references: Tensor) -> Tensor:
    """`log(1 + symmetric Kullback–Leibler divergence)` between Gaussians given by `divergence_terms`."""
    return (queries.roll(queries.shape[1] // 2, 1) @ references.T).float().clamp_(min=0).log1p_()


def tempo(queries: Tensor, references: Tensor) -> Tensor:
    """`min over n of 2ⁿ⁻¹ |faster / slower − n|` for `(songs, 1)` tempi, which forgives whole multiples."""
    ratio = (queries.clamp(min=1) / references.clamp(min=1).T).log_().abs_().exp_()
    distance = ratio - 1
    for multiple in range(2, TEMPO_MULTIPLES + 1):
        distance = distance.minimum((ratio - multiple).abs_().mul_(MULTIPLE_PENALTY ** (multiple - 1)))
    return distance


def semantic(queries: Tensor, references: Tensor) -> Tensor:
    """One minus Pearson's correlation between classifiers' probabilities."""
    first, second = (normalize(songs - songs.mean(1, keepdim=True)) for songs in (queries, references))
    return 1 - first @ second.T


DISTANCES = {"pca": euclidean, "timbre": timbre, "tempo": tempo, "semantic": semantic}


def divergence_terms(gaussians: Steps) -> Tensor:
    """From each section's `[mean, covariance]`, the song's `[a, b]` for which `KL(p‖q) + KL(q‖p) = aₚ·b_q + bₚ·a_q`.

    All pairs' divergences are then one matrix product. Its terms cancel, so they are kept in double precision.
    """
    dims = math.isqrt(gaussians.values.shape[2])
    means, covariances = gaussians.values.double().split([dims, dims * dims], 2)
    squares = covariances + (means[..., :, None] * means[..., None, :]).flatten(2)
    mean = Steps(means, gaussians.lengths).mean()
    outer = mean[:, :, None] * mean[:, None, :]
    covariance = Steps(squares, gaussians.lengths).mean().unflatten(1, (dims, dims)) - outer
    floor = VARIANCE_FLOOR * covariance.diagonal(dim1=1, dim2=2).mean(1) + 1e-6
    covariance = covariance + floor[:, None, None] * torch.eye(dims, device=mean.device)
    precision = torch.linalg.inv_ex(covariance).inverse
    pull = (precision @ mean[:, :, None])[:, :, 0]
    offset = (pull * mean).sum(1, keepdim=True) - dims
    moments = [(covariance + outer).flatten(1), mean, torch.ones_like(offset)]
    return torch.cat([precision.flatten(1) / 2, -pull, offset / 2, *moments], 1)
