"""Choose on inner splits how much each label may learn from the whole song vector.

The search uses independent logistic regressions, which cost a fraction of the CRF and want nearly the same penalty.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from collannot_torch.training.job import Job

PENALTIES = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
GAIN_PENALTY = 5.0
"""On a label's departure from the gain that all labels give their own score."""

FOLDS = 3
MOST_SONGS = 3000
STEPS = 50


def choose_penalty(vectors: Tensor, job: Job) -> float:
    """The penalty with the lowest held-out loss, for standardised `vectors` that start with a score per label."""
    rows = torch.randperm(len(vectors))[:MOST_SONGS]
    vectors, present, known = vectors[rows], job.present[rows].float(), job.known[rows]
    penalties = vectors.new_tensor(PENALTIES)
    losses = torch.zeros_like(penalties)
    for fold in range(FOLDS):
        held_out = job.groups[rows] % FOLDS == fold
        log_odds = _regress(vectors, present, known & ~held_out[:, None], job.base_rates, penalties)[held_out]
        targets = present[held_out, None].expand_as(log_odds)
        loss = binary_cross_entropy_with_logits(log_odds, targets, reduction="none")
        losses += (loss * known[held_out, None]).sum((0, 2))
    return PENALTIES[int(losses.argmin())]


def _regress(vectors: Tensor, present: Tensor, used: Tensor, base_rates: Tensor, penalties: Tensor) -> Tensor:
    """Log-odds `(songs, penalties, labels)` by Nesterov's descent, scaled by the curvature along principal axes."""
    songs, labels = present.shape
    variances, axes = torch.linalg.eigh(vectors.T @ vectors / songs)
    rotated, own = vectors @ axes, vectors[:, None, :labels]
    curvature = 3 * used.sum(0).clamp(min=1) * (2 * base_rates * (1 - base_rates)).clamp(max=0.25)
    weight_curvature = variances.clamp(min=0)[:, None, None] * curvature + 2 * penalties[:, None]

    def log_odds(bias: Tensor, gain: Tensor, weight: Tensor) -> Tensor:
        return (rotated @ weight.flatten(1)).unflatten(1, bias.shape).addcmul_(own, gain).add_(bias)

    bias = base_rates.logit().expand(len(penalties), -1)
    ahead: tuple[Tensor, ...]
    ahead = current = (bias, torch.zeros_like(bias), torch.zeros_like(weight_curvature))
    for step in range(STEPS):
        bias, gain, weight = ahead
        error = log_odds(*ahead).sigmoid_().sub_(present[:, None]).mul_(used[:, None])
        gain_slope = (error * own).sum(0) + 2 * GAIN_PENALTY * (gain - gain.mean(1, keepdim=True))
        weight_slope = (rotated.T @ error.flatten(1)).view_as(weight) + 2 * penalties[:, None] * weight
        moved = (
            bias - error.sum(0) / curvature,
            gain - gain_slope / (curvature + 2 * GAIN_PENALTY),
            weight - weight_slope / weight_curvature,
        )
        momentum = step / (step + 3)
        ahead, current = tuple(new + momentum * (new - old) for new, old in zip(moved, current, strict=True)), moved
    return log_odds(*current)
