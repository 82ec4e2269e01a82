"""Label probabilities under the couplings and the counts, as a differentiable layer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.inference.count_tree import CountTree
from collannot_torch.inference.counts import LARGEST_SCORE, Choice, Counts
from collannot_torch.inference.enumerated import Enumerated, LabelSets, is_small
from collannot_torch.inference.potentials import Evidence, Potentials, full_precision, messages
from collannot_torch.labels.vocabulary import Vocabulary

ITERATIONS = 3
CERTAIN = 1000.0
"""The log-odds of a known label: its probability is exactly 0 or 1."""


Factor = Enumerated | CountTree


class Fit(NamedTuple):
    """One category's distribution: its factor at a field. The tensors are `(batch, labels)`."""

    factor: Factor
    field: Tensor
    log_odds: Tensor


class MeanField(nn.Module):
    """Approximates p(y) ∝ exp(score(y)) over the allowed annotations by one independent distribution per category.

    Each of the `iterations` visits the categories in turn, and sets q(y_c) ∝ exp E[score(y) | y_c] under the others.
    A small category is enumerated, which is exact for its inner couplings. A large one is exact for its counts, and
    its labels exchange mean-field messages. Computes in float32 at least, whatever autocast says.
    """

    def __init__(self, vocabulary: Vocabulary, iterations: int = ITERATIONS) -> None:
        super().__init__()
        if iterations < 1:
            raise CollannotError(f"mean field needs at least 1 iteration, got {iterations}")
        self.iterations = iterations
        self.counts = Counts(vocabulary)
        shapes = enumerate(zip(self.counts.sizes, self.counts.limits, strict=True))
        self.sets = nn.ModuleDict({str(index): LabelSets(*shape) for index, shape in shapes if is_small(*shape)})

    def forward(self, potentials: Potentials, evidence: Evidence | None = None) -> Tensor:
        """Each label's finite log-odds, `(batch, labels)`."""
        with full_precision(potentials.unary):
            log_odds = torch.cat([fit.log_odds for fit in self.fit(widen(potentials), evidence)], 1)
        if evidence is None:
            return log_odds
        return torch.where(evidence.known, torch.where(evidence.present, CERTAIN, -CERTAIN), log_odds)

    def bound(self, potentials: Potentials) -> Tensor:
        """E_q[score] + H(q), `(batch,)`: never above log Z, and equal to it where q is exact."""
        unary, coupling = potentials = widen(potentials)
        with full_precision(unary):
            fits = self.fit(potentials, None)
            marginals = torch.cat([fit.log_odds for fit in fits], 1).sigmoid()
            bound = Potentials(unary, None if coupling is None else self.across(coupling)).score(marginals)
            for (factor, field, _), span in zip(fits, self.counts.spans, strict=True):
                # The entropy; for an enumerated category, with the expected score of its inner couplings.
                bound = bound + factor.log_partition(field) - (marginals[:, span] * field).sum(1)
                if coupling is not None and isinstance(factor, CountTree):
                    bound = bound + factor.expected_coupling(field, coupling[..., span, span])
        return bound

    def fit(self, potentials: Potentials, evidence: Evidence | None) -> list[Fit]:
        choices = self.counts.split(self.counts(potentials, evidence))
        unary, coupling = potentials
        sizes = self.counts.sizes
        if coupling is None:
            factors = [self.factor(index, choice, None, unary.dtype) for index, choice in enumerate(choices)]
            return [Fit(f, field, f.log_odds(field)) for f, field in zip(factors, unary.split(sizes, 1), strict=True)]
        if evidence is not None:
            unary = unary + messages((evidence.present & evidence.known).to(unary.dtype), coupling)
        inner = [block.split(sizes, -2)[index] for index, block in enumerate(coupling.split(sizes, -1))]
        factors = [self.factor(index, choice, inner[index], unary.dtype) for index, choice in enumerate(choices)]
        return self.ascend(factors, unary.split(sizes, 1), self.across(coupling).split(sizes, -1), inner)

    def ascend(
        self, factors: list[Factor], unaries: Sequence[Tensor], incoming: Sequence[Tensor], inner: Sequence[Tensor]
    ) -> list[Fit]:
        """Coordinate ascent on the bound. A category sends nothing before its first visit, nor do known labels."""
        marginals = [torch.zeros_like(unary) for unary in unaries]
        for iteration in range(self.iterations):
            fits = []
            for index, factor in enumerate(factors):
                field = unaries[index] + messages(torch.cat(marginals, 1), incoming[index])
                hears_itself = iteration > 0 and isinstance(factor, CountTree)
                if hears_itself:
                    field = field + messages(marginals[index], inner[index])
                log_odds = factor.log_odds(field)
                fits.append(Fit(factor, field, log_odds))
                marginals[index] = (
                    damped(marginals[index], log_odds, inner[index]) if hears_itself else log_odds.sigmoid()
                )
        return fits

    def factor(self, index: int, choice: Choice, inner: Tensor | None, dtype: torch.dtype) -> Factor:
        if str(index) in self.sets:
            return self.sets[str(index)](choice, inner, dtype)
        return CountTree(choice, self.counts.limits[index])

    def across(self, coupling: Tensor) -> Tensor:
        """Only the couplings between labels of different categories."""
        return coupling * (self.counts.category[:, None] != self.counts.category)


def damped(marginals: Tensor, log_odds: Tensor, coupling: Tensor) -> Tensor:
    """A step from `marginals` towards `log_odds` that does not overshoot.

    Labels that are updated together and repel each other would all turn on, then all off. Along the step d, the
    bound rises with slope s = d·(log_odds − logit(marginals)), and its curvature is about −s from the entropy and
    d'Wd from the couplings. Newton's step is s / (s − d'Wd), and we never take more than all of d.
    """
    step = log_odds.sigmoid() - marginals
    slope = (step * (log_odds - marginals.logit(1e-6))).abs().sum(1, keepdim=True) + 1e-9
    repulsion = (-step * messages(step, coupling)).sum(1, keepdim=True).relu()
    return marginals + step * (slope / (slope + repulsion))


def widen(potentials: Potentials) -> Potentials:
    """In float32 or more, and with finite scores for labels that the caller has masked with -inf."""
    unary, coupling = potentials
    dtype = torch.promote_types(unary.dtype, torch.float32)
    return Potentials(
        unary.to(dtype).clamp(-LARGEST_SCORE, LARGEST_SCORE), None if coupling is None else coupling.to(dtype)
    )
