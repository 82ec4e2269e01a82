"""Fit the decision rule: each label's threshold for the best expected F, and the pairs that never go together."""

import torch
from torch import Tensor

from collannot_torch.models.decision import Decision
from collannot_torch.training.job import Job

MACRO_WEIGHT = 0.75
"""Of the mean F over labels, beside the F of all decisions pooled. It keeps rare labels from never being said."""

QUICK_ROUNDS, DECODED_ROUNDS = 7, 7

SURPRISE = 10.0
"""Labels conflict if they never met, although independent ones would have met this often."""


def fit_decision(decision: Decision, probabilities: Tensor, known: Tensor, base_rates: Tensor) -> None:
    """F is `2 hits / (said + true)`, so one more label raises it by about `(2 p − F) / (said + true)`.

    Summed over the two kinds of F, that is zero at a threshold which depends on F, and so is found by iteration: first
    label by label, then with the decoder and its counts, in half steps. Hits are counted as the held-out
    `probabilities` expect them, which a rare label's few songs cannot overfit.
    """

    def expected(said: Tensor) -> Tensor:
        return torch.stack([(probabilities * said * known).sum(0), ((said + probabilities) * known).sum(0) + 1e-6])

    decision.base_rates = decision.thresholds = base_rates
    for _ in range(QUICK_ROUNDS):
        counts = expected(probabilities > decision.thresholds)
        decision.thresholds, decision.stakes = _rule(*counts)
    for _ in range(0 if decision.by_map else DECODED_ROUNDS):
        counts = (counts + expected(torch.cat([*map(decision.for_expected_f, probabilities.split(512))]))) / 2
        decision.thresholds, decision.stakes = _rule(*counts)


def _rule(hits: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """Thresholds and stakes, from each label's hits and its `said + true`."""
    pooled_stake, own_stake = 1 / size.sum(), MACRO_WEIGHT / (len(size) * size.clamp(min=1))
    stakes = pooled_stake + own_stake
    return (pooled_stake * hits.sum() / size.sum() + own_stake * hits / size) / stakes, stakes / stakes.mean()


def find_conflicts(job: Job) -> tuple[tuple[int, int], ...]:
    present, known = job.present.float(), job.known.float()
    with_other_known = present.T @ known
    expected = with_other_known * with_other_known.T / (known.T @ known).clamp(min=1)
    never = (present.T @ present == 0) & (expected >= SURPRISE)
    return tuple((first, second) for first, second in torch.triu(never).nonzero().tolist())
