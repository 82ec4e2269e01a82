"""Fit kernel ridge regression, and score each training song as if its artist had been left out."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular

from collannot_torch.models.ridge import KernelRidge
from collannot_torch.training.holding_out import plan_holding_out
from collannot_torch.training.job import Job
from collannot_torch.training.moments import Moments, fit_standardise

MIX_SONGS = 1200
MIX_ITERATIONS = 12
PENALTY_FACTORS = (0.5, 1.0, 2.0)
"""Tried around the noise level that the marginal likelihood suggests."""

JITTER = 2e-3
SONGS_AT_ONCE = 2048
COVERAGE = 0.9


def fit_ridge(ridge: KernelRidge, songs: Tensor, widths: list[int], job: Job) -> Tensor:
    """`songs` holds blocks of these widths side by side, and is overwritten. Returns held-out scores."""
    fit_standardise(ridge.standardise, Moments(songs.split(SONGS_AT_ONCE)))
    for batch in songs.split(SONGS_AT_ONCE):
        batch.copy_(ridge.standardise(batch).half())
    landmarks = torch.randperm(len(songs))[: job.config.kernel.landmarks].sort().values.to(songs.device)
    ridge.landmarks, ridge.intercept = songs[landmarks].half(), job.base_rates.clone()
    ridge.dual = songs.new_zeros(len(landmarks), len(job.vocabulary))
    ridge.mix = songs.new_zeros(len(widths), len(job.vocabulary))

    kernels = partial(ridge.kernels, widths=widths)
    held_out = job.base_rates.expand_as(job.present).clone()
    targets = (job.present.float() - job.base_rates) * job.known
    spreads = (job.base_rates * (1 - job.base_rates)).sqrt()
    tasks = [(labels, groups) for mask, groups in plan_holding_out(job) for labels in tasks_of(job.known & mask)]
    for labels, groups in tasks:
        (rows,) = job.known[:, labels].any(1).nonzero(as_tuple=True)
        task = targets[:, labels] / spreads[labels]
        sample = rows[torch.randperm(len(rows))[:MIX_SONGS]]
        artists = sample if groups is None else groups[sample]
        mix, noise = choose_mix(kernels(songs[sample], songs[sample]), task[sample], artists)
        basis = _Basis(kernels, songs[landmarks], mix)
        features = torch.empty(len(songs), len(landmarks) + 1, device=songs.device)
        for batch, into in zip(songs.split(SONGS_AT_ONCE), features.split(SONGS_AT_ONCE), strict=True):
            into.copy_(basis(batch))
        weights, scores = solve(features, task, rows, groups, noise)
        ridge.dual[:, labels] = basis.dual(weights) * spreads[labels]
        ridge.intercept[labels] += weights[-1] * spreads[labels]
        ridge.mix[:, labels] = mix[:, None]
        held_out[:, labels] += scores * spreads[labels]
    if ridge.linear:
        _sum_landmarks(ridge, widths)
    return held_out


def _sum_landmarks(ridge: KernelRidge, widths: list[int]) -> None:
    blocks = zip(ridge.landmarks.float().split(widths, 1), ridge.mix, strict=True)
    ridge.landmarks = torch.cat([(ridge.dual * mix).T @ block for block, mix in blocks], 1).half()
    ridge.dual, ridge.mix = torch.eye(len(ridge.landmarks), device=ridge.dual.device), torch.ones_like(ridge.mix)


def tasks_of(known: Tensor) -> list[Tensor]:
    """Groups of labels that are known for nearly the same songs, and so can share one factorisation."""
    counts = known.sum(0)
    left, tasks = counts > 0, []
    while left.any():
        leader = known[:, (counts * left).argmax()]
        joins = left & ~(known & ~leader[:, None]).any(0) & (counts >= COVERAGE * leader.sum())
        tasks.append(joins.nonzero()[:, 0])
        left = left & ~joins
    return tasks


def choose_mix(kernels: Iterable[Tensor], targets: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each block's weight, summing to one, and the noise beside it, towards the highest marginal likelihood.

    The labels are taken as Gaussian processes whose covariance is a sum of the blocks' kernels, an effect of the
    artist and noise. Without the artist's own term, a block would be rewarded for recognising artists. Each update
    multiplies a variance by the root of `αᵀKα / tr(C⁻¹K)`, which never lowers the likelihood; stopping early keeps
    the weights near even.
    """
    same = (groups[:, None] == groups).float()
    parts = torch.stack([*kernels, same, torch.eye(len(groups), device=groups.device)]).flatten(1)
    blocks = len(parts) - 2
    variances = targets.new_tensor([0.6 / blocks] * blocks + [0.1, 0.6])
    for _ in range(MIX_ITERATIONS):
        covariance = (variances @ parts).view_as(same) + 1
        covariance.diagonal().add_(JITTER)
        precision = torch.cholesky_inverse(torch.linalg.cholesky_ex(covariance).L)
        alpha = precision @ targets
        fit, cost = parts @ (alpha @ alpha.T).flatten(), parts @ precision.flatten() * targets.shape[1]
        variances = (variances * (fit.clamp(min=0) / cost.clamp(min=1e-12)).sqrt()).clamp(1e-6, 100)
    signal = variances[:-2].sum()
    return variances[:-2] / signal, (variances[-2:].sum() / signal).clamp(0.02, 1000)


class _Basis:
    """Nyström features of the mixed kernel, and a constant. They are exact when every song is a landmark."""

    def __init__(self, kernels: Callable[[Tensor, Tensor], Iterable[Tensor]], landmarks: Tensor, mix: Tensor) -> None:
        self.kernels, self.landmarks, self.mix = kernels, landmarks, mix
        gram = self._kernel(landmarks)
        gram.diagonal().add_(JITTER)
        self.root = cholesky(gram.double()).float()

    def __call__(self, songs: Tensor) -> Tensor:
        features = solve_triangular(self.root.T, self._kernel(songs), upper=True, left=False)
        return torch.cat([features, torch.ones_like(features[:, :1])], 1)

    def dual(self, weights: Tensor) -> Tensor:
        return solve_triangular(self.root.T, weights[:-1], upper=True)

    def _kernel(self, songs: Tensor) -> Tensor:
        total = songs.new_zeros(len(songs), len(self.landmarks))
        for kernel, weight in zip(self.kernels(songs, self.landmarks), self.mix, strict=True):
            total.addcmul_(kernel, weight)
        return total


def solve(
    features: Tensor, targets: Tensor, rows: Tensor, groups: Tensor | None, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Ridge regression on `rows`, with the penalty that predicts left-out groups best.

    Returns the weights, and all songs' scores with their own group left out. That needs no refitting: a group's
    held-out residuals are `(I − H)⁻¹` times its ordinary ones, where H is its block of the hat matrix.
    Without `groups`, nothing is left out.
    """
    gram = sum((part := features[batch]).T @ part for batch in rows.split(SONGS_AT_ONCE))
    variances, axes = torch.linalg.eigh(gram)
    shrinkage = 1 / (variances.clamp(min=0) + noise * noise.new_tensor(PENALTY_FACTORS)[:, None])
    weights = axes @ (shrinkage[:, :, None] * (axes.T @ (features.T @ targets)))
    scores = (features @ weights.transpose(0, 1).flatten(1)).unflatten(1, (len(weights), -1)).transpose(0, 1)
    if groups is not None:
        for batch in _whole_groups(rows, groups):
            rotated = features[batch] @ axes
            hat = (rotated * shrinkage[:, None]) @ rotated.T * (groups[batch, None] == groups[batch])
            identity, residuals = torch.eye(len(batch), device=hat.device), targets[batch] - scores[:, batch]
            scores[:, batch] = targets[batch] - torch.linalg.solve_ex(identity - hat, residuals)[0]
    best = (scores[:, rows] - targets[rows]).square().sum((1, 2)).argmin()
    return weights[best], scores[best]


def _whole_groups(rows: Tensor, groups: Tensor, about: int = 128) -> tuple[Tensor, ...]:
    """`rows` in batches that divide no group."""
    ordered, order = groups[rows].sort()
    starts = torch.searchsorted(ordered, ordered[::about].contiguous()).unique()
    return rows[order].tensor_split(starts[1:].tolist())
