"""Fit ridge regression, linear or with a kernel, and score each training song as if its artist had been left out."""

import logging
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular

from collannot_torch.models.kernel import SHARPNESS, KernelRidge, LinearRidge
from collannot_torch.training.data import Targets
from collannot_torch.training.moments import Moments, fit_standardise

logger = logging.getLogger(__name__)

MIX_SONGS = 1200
MIX_ITERATIONS = 12
PENALTY_FACTORS = (0.5, 1.0, 2.0)
"""The penalties that are tried, as multiples of the noise level that the marginal likelihood suggests."""

JITTER = 2e-3
SONGS_AT_ONCE = 2048
COVERAGE = 0.9
MOST_LINEAR_FEATURES = 2400
"""A linear model of more columns than this is fitted in the span of this many songs."""


def fit_ridge(
    ridge: KernelRidge | LinearRidge,
    songs: Tensor,
    targets: Targets,
    prior: Tensor | None = None,
    importance: Tensor | float = 1.0,
) -> Tensor:
    """Fit on `songs` `(songs, dims)`, which is overwritten, and return their held-out scores.

    `prior` holds the blocks' variances from which their mix starts. A linear model's columns count by `importance`.
    """
    fit_standardise(ridge.standardise, Moments(songs.split(SONGS_AT_ONCE)))
    for batch in songs.split(SONGS_AT_ONCE):
        batch.copy_(ridge.standardise(batch).half() * importance)
    count = len(ridge.landmarks) if isinstance(ridge, KernelRidge) else MOST_LINEAR_FEATURES
    landmarks = songs[torch.randperm(len(songs))[:count].sort().values]

    labels, means = len(targets.vocabulary), targets.means
    centred = (targets.columns - means) * targets.known
    spreads = (centred.square().sum(0) / targets.known.sum(0).clamp(min=1)).sqrt().clamp(min=1e-12)
    spreads[:labels] = (means * (1 - means))[:labels].sqrt()
    held_out, bias, roots = (
        means.expand_as(centred).clone(),
        means.clone(),
        targets.weights.clamp(min=1e-6).sqrt()[:, None],
    )
    weight = songs.new_zeros(len(landmarks) if isinstance(ridge, KernelRidge) else songs.shape[1], len(means))
    for columns, groups in ((c, g) for mask, g in plan_holding_out(targets) for c in tasks_of(targets.known & mask)):
        (rows,) = targets.known[:, columns].any(1).nonzero(as_tuple=True)
        task = centred[:, columns] / spreads[columns]
        sample = rows[torch.randperm(len(rows))[:MIX_SONGS]]
        artists = sample if groups is None else groups[sample]
        mix, noise = choose_mix(ridge.kernels(songs[sample], songs[sample]), task[sample], artists, prior)
        basis = _Basis(ridge, landmarks, mix)
        features = songs.new_ones(len(songs), basis.size + 1)
        for batch, into in zip(songs.split(SONGS_AT_ONCE), features.split(SONGS_AT_ONCE), strict=True):
            into[:, :-1] = basis(batch)
        solution, scores = solve(features.mul_(roots), task * roots, rows, groups, noise)
        weight[:, columns] = basis.weight(solution[:-1]) * spreads[columns]
        bias[columns] += solution[-1] * spreads[columns]
        held_out[:, columns] += scores / roots * spreads[columns]
        if isinstance(ridge, KernelRidge):
            ridge.mix[:, columns] = mix[:, None]
    if isinstance(ridge, KernelRidge):
        ridge.landmarks, ridge.dual.data, ridge.bias.data = landmarks.half(), weight * len(weight), bias
    else:
        ridge.linear.weight.data, ridge.linear.bias.data = (
            (weight.T * importance * len(weight) ** 0.5).contiguous(),
            bias,
        )
    return held_out


def plan_holding_out(targets: Targets) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Masks that divide the columns, each with what is left out together: artists, else single songs, else nothing.

    Left out with the only artist that has it, a label scores lowest just where it is true. A model that learns from
    such scores says the opposite of what it was taught.
    """
    columns = torch.arange(len(targets.means), device=targets.groups.device)
    songs, vocabulary = torch.arange(len(targets.groups), device=columns.device), targets.vocabulary
    yield columns >= len(vocabulary), targets.groups
    by_artist, by_song = bear_holding_out(targets, targets.groups), bear_holding_out(targets, songs)
    yield by_artist & (columns < len(vocabulary)), targets.groups
    for labels, groups, unit in ((~by_artist & by_song, songs, "artist"), (~by_artist & ~by_song, None, "song")):
        if names := dict.fromkeys(vocabulary.labels[label][0] for label in labels.nonzero()[:, 0].tolist()):
            logger.warning(
                f"In {', '.join(names)}, labels mostly rest on one {unit} each, so their probabilities are too sure"
            )
            yield labels, groups


def bear_holding_out(targets: Targets, groups: Tensor) -> Tensor:
    """The columns in whose category most examples are of labels that several groups have and several lack."""

    def in_several(cells: Tensor) -> Tensor:
        return (cells & (groups[:, None] != groups[cells.byte().argmax(0)])).any(0)

    present = targets.known & (targets.columns >= 0.5)
    absent = targets.known & ~present
    examples = present.sum(0) * absent.any(0)
    lost, bear = examples * ~(in_several(present) & in_several(absent)), torch.ones_like(present[0])
    for span in targets.vocabulary.spans:
        bear[span] = 2 * lost[span].sum() <= examples[span].sum()
    return bear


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


def choose_mix(
    kernels: Iterable[Tensor], targets: Tensor, groups: Tensor, prior: Tensor | None = None
) -> tuple[Tensor, Tensor]:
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
    variances[:blocks] = variances[:blocks] if prior is None else prior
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
    """Features whose products give the mixed kernel: the scaled columns, or Nyström features if those are fewer.

    Nyström features are exact when every song is a landmark.
    """

    def __init__(self, ridge: KernelRidge | LinearRidge, landmarks: Tensor, mix: Tensor) -> None:
        self.ridge, self.landmarks, self.mix = ridge, landmarks, mix
        widths = torch.tensor(ridge.widths, device=mix.device)
        self.scales = (SHARPNESS * mix / widths).repeat_interleave(widths)
        self.root, self.size = None, landmarks.shape[1]
        if isinstance(ridge, KernelRidge) or len(landmarks) < self.size:
            gram = self._kernel(landmarks)
            gram.diagonal().add_(JITTER)
            self.root, self.size = cholesky(gram.double()).float(), len(landmarks)

    def __call__(self, songs: Tensor) -> Tensor:
        if self.root is None:
            return songs * self.scales.sqrt()
        return solve_triangular(self.root.T, self._kernel(songs), upper=True, left=False)

    def weight(self, solution: Tensor) -> Tensor:
        """Weights of the features as those of a kernel model's landmarks, or of a linear model's columns."""
        if self.root is None:
            return self.scales.sqrt()[:, None] * solution
        dual = solve_triangular(self.root.T, solution, upper=True)
        return dual if isinstance(self.ridge, KernelRidge) else self.scales[:, None] * (self.landmarks.T @ dual)

    def _kernel(self, songs: Tensor) -> Tensor:
        total = songs.new_zeros(len(songs), len(self.landmarks))
        for kernel, weight in zip(self.ridge.kernels(songs, self.landmarks), self.mix, strict=True):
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
            # One penalty at a time: on several threads, a batch of large LU factorisations hangs (pytorch#141358).
            held_out = [torch.linalg.solve_ex(*system).result for system in zip(identity - hat, residuals, strict=True)]
            scores[:, batch] = targets[batch] - torch.stack(held_out)
    best = (scores[:, rows] - targets[rows]).square().sum((1, 2)).argmin()
    return weights[best], scores[best]


def _whole_groups(rows: Tensor, groups: Tensor, about: int = 128) -> tuple[Tensor, ...]:
    """`rows` in batches that divide no group."""
    ordered, order = groups[rows].sort()
    starts = torch.searchsorted(ordered, ordered[::about].contiguous()).unique()
    return rows[order].tensor_split(starts[1:].tolist())
