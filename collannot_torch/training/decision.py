"""Fit the decision rule: each label's threshold for the best expected F, and the pairs that never go together."""

import torch
from torch import Tensor

from collannot_torch.decision import Decision
from collannot_torch.training.job import Job

MACRO_WEIGHT = 0.15
"""Of the mean F over labels, beside the F of all decisions pooled. It keeps rare labels from never being said."""

SURPRISE = 10.0
"""Labels conflict if they never met, although independent ones would have met this often."""


def fit_decision(decision: Decision, probabilities: Tensor, job: Job) -> None:
    """F is `2 hits / (said + true)`, so one more label raises it by about `(2 p − F) / (said + true)`.

    Summed over the two kinds of F, that is zero at a threshold which depends on F, and so is found by iteration.
    Hits are counted as the calibrated probabilities expect them, which a rare label's few songs cannot overfit.
    """
    probabilities = probabilities * job.known[job.watched]
    true = probabilities.sum(0) + 1e-6
    thresholds = job.base_rates
    for _ in range(20):
        said = probabilities > thresholds
        hits, size = (probabilities * said).sum(0), said.sum(0) + true
        pooled_stake, own_stake = 1 / size.sum(), MACRO_WEIGHT / (len(size) * size.clamp(min=1))
        stakes = pooled_stake + own_stake
        thresholds = (pooled_stake * hits.sum() / size.sum() + own_stake * hits / size) / stakes
    decision.base_rates, decision.thresholds, decision.stakes = job.base_rates, thresholds, stakes / stakes.mean()


def find_conflicts(job: Job) -> tuple[tuple[int, int], ...]:
    present, known = job.present.float(), job.known.float()
    with_other_known = present.T @ known
    expected = with_other_known * with_other_known.T / (known.T @ known).clamp(min=1)
    never = (present.T @ present == 0) & (expected >= SURPRISE)
    return tuple((first, second) for first, second in torch.triu(never).nonzero().tolist())
