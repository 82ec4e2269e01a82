"""Fit the decision rule: each label's threshold for the best expected F, and the pairs that never go together."""

import numpy as np
import torch
from torch import Tensor

from collannot_torch.labels import LabelTable
from collannot_torch.models.layers import MOST_COUPLED_LABELS
from collannot_torch.tagger import Tagger

MACRO_WEIGHT = 0.75
"""The weight of the mean F over labels beside the F of all decisions. It keeps rare labels from never being said."""

QUICK_ROUNDS, DECODED_ROUNDS = 7, 7

SURPRISE = 10.0
"""Labels conflict if they never met, although independent ones would have met this often."""


def base_rates(table: LabelTable) -> Tensor:
    """Each label's frequency where it is known, with half a song added on either side."""
    return torch.tensor(((table.targets * table.known).sum(0) + 0.5) / (table.known.sum(0) + 1), dtype=torch.float32)


def fit_thresholds(tagger: Tagger, probabilities: Tensor, table: LabelTable, taught: LabelTable) -> None:
    """`probabilities` are those of the songs of `table`. A label that `taught` never knows keeps what it had.

    F is `2 hits / (said + true)`, so one more label raises it by about `(2 p − F) / (said + true)`. Summed over the two
    kinds of F, that is zero at a threshold which depends on F, and so is found by iteration: first label by label, then
    with the decoder and its counts, in half steps. Hits are counted as the `probabilities` expect them, which a rare
    label's few songs cannot overfit.
    """
    decision, device = tagger.decision, tagger.device
    learnt = torch.tensor(taught.known.any(0), device=device)
    known = torch.tensor(table.known | ~table.known.any(0), device=device) & learnt
    decision.base_rates = base_rates(taught).to(device).where(learnt, decision.base_rates)
    if not tagger.header.identity:  # A new model's probability of a half is only ignorance.
        decision.thresholds = decision.thresholds.where(learnt, 1)
    if tagger.header.config.decision != "expected-f" or not learnt.any():
        return
    if [(category.fewest, category.most) for category in tagger.vocabulary.categories] == [(1, 1)]:
        return  # Plain classification is judged by the share that is right, which the most probable label maximises.

    def expected(said: Tensor) -> Tensor:
        return torch.stack([(probabilities * said * known).sum(0), ((said + probabilities) * known).sum(0) + 1e-6])

    def adopt(hits: Tensor, size: Tensor) -> None:
        pooled, own = 1 / size.sum(), MACRO_WEIGHT / (learnt.sum() * size.clamp(min=1))
        thresholds = (pooled * hits.sum() / size.sum() + own * hits / size) / (pooled + own)
        decision.thresholds = thresholds.where(learnt, decision.thresholds)
        decision.weights = ((pooled + own) / (pooled + own)[learnt].mean()).where(learnt, decision.weights)

    decision.thresholds = decision.base_rates.where(learnt, decision.thresholds)
    for _ in range(QUICK_ROUNDS):
        adopt(*(counts := expected(probabilities > decision.thresholds)))
    for _ in range(DECODED_ROUNDS):
        counts = (counts + expected(torch.cat([*map(decision.by_thresholds, probabilities.split(512))]))) / 2
        adopt(*counts)


def find_conflicts(table: LabelTable) -> tuple[tuple[int, int], ...]:
    """The pairs of labels that surprisingly never meet. A vocabulary that declares exclusions has said which."""
    if table.vocabulary.excludes or len(table.vocabulary) > MOST_COUPLED_LABELS:
        return ()
    present, known = table.present.astype(np.float32), table.known.astype(np.float32)
    with_other_known = present.T @ known
    expected = with_other_known * with_other_known.T / np.maximum(known.T @ known, 1)
    never = (present.T @ present == 0) & (expected >= SURPRISE)
    return tuple((first, second) for first, second in np.argwhere(np.triu(never)).tolist())
