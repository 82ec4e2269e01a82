"""Label probabilities under the couplings and the counts, as a differentiable layer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.inference.count_tree import CountTree
from collannot_torch.inference.counts import Choice, Counts
from collannot_torch.inference.enumerated import Enumerated, LabelSets, is_small
from collannot_torch.inference.potentials import Evidence, Potentials, full_precision, messages
from collannot_torch.vocabulary import Vocabulary

ITERATIONS = 3
CERTAIN = 1000.0
"""The log-odds of a known label: its probability is exactly 0 or 1."""


class Fit(NamedTuple):
    """One category's distribution, and the `(batch, labels)` field at which it is taken."""

    factor: Enumerated | CountTree
    field: Tensor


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
        self.vocabulary, self.iterations = vocabulary, iterations
        self.counts = Counts(vocabulary)
        self.sets = nn.ModuleDict({str(i): LabelSets(c) for i, c in enumerate(vocabulary.categories) if is_small(c)})

    def forward(self, potentials: Potentials, evidence: Evidence | None = None) -> Tensor:
        """Each label's finite log-odds, `(batch, labels)`."""
        with full_precision(potentials.unary):
            log_odds = torch.cat([fit.factor.log_odds(fit.field) for fit in self.fit(widen(potentials), evidence)], 1)
        if evidence is None:
            return log_odds
        return torch.where(evidence.known, torch.where(evidence.present, CERTAIN, -CERTAIN), log_odds)

    def bound(self, potentials: Potentials) -> Tensor:
        """E_q[score] + H(q), `(batch,)`: never above log Z, and equal to it where q is exact."""
        unary, coupling = potentials = widen(potentials)
        with full_precision(unary):
            fits = self.fit(potentials, None)
            marginals = [factor.marginals(field) for factor, field in fits]
            bound = potentials.score(torch.cat(marginals, 1))
            for (factor, field), own, span in zip(fits, marginals, self.vocabulary.spans, strict=True):
                bound = bound + factor.log_partition(field) - (own * field).sum(1)
                if coupling is not None:
                    # Labels of one category are not independent. An enumerated partition has their true term already.
                    inner = coupling[..., span, span]
                    bound = bound - (own * messages(own, inner)).sum(1) / 2
                    if isinstance(factor, CountTree):
                        bound = bound + factor.expected_coupling(field, inner)
        return bound

    def fit(self, potentials: Potentials, evidence: Evidence | None) -> list[Fit]:
        choices = self.counts.split(self.counts(potentials, evidence))
        unary, coupling = potentials
        sizes = self.counts.sizes
        if coupling is None:
            factors = [self.factor(index, choice, None, unary.dtype) for index, choice in enumerate(choices)]
            return list(map(Fit, factors, unary.split(sizes, 1)))

        if evidence is not None:
            unary = unary + messages((evidence.present & evidence.known).to(unary.dtype), coupling)
        spans = self.vocabulary.spans
        inner = [columns[..., span, :] for columns, span in zip(coupling.split(sizes, -1), spans, strict=True)]
        factors = [self.factor(index, choice, inner[index], unary.dtype) for index, choice in enumerate(choices)]
        category = self.counts.category
        incoming = (coupling * (category[:, None] != category)).split(sizes, -1)
        unaries = unary.split(sizes, 1)
        fields, marginals = list(unaries), [torch.zeros_like(part) for part in unaries]
        for iteration in range(self.iterations):
            for index, factor in enumerate(factors):
                field = unaries[index] + messages(torch.cat(marginals, 1), incoming[index])
                is_large = isinstance(factor, CountTree) and iteration > 0
                fields[index] = field = field + messages(marginals[index], inner[index]) if is_large else field
                if iteration == self.iterations - 1 and index == len(factors) - 1:
                    break
                if is_large:
                    marginals[index] = damped(marginals[index], factor.log_odds(field), inner[index])
                else:
                    marginals[index] = factor.marginals(field)
        return list(map(Fit, factors, fields))

    def factor(self, index: int, choice: Choice, inner: Tensor | None, dtype: torch.dtype) -> Enumerated | CountTree:
        if str(index) in self.sets:
            return self.sets[str(index)](choice, inner, dtype)
        category = self.vocabulary.categories[index]
        return CountTree(choice, min(category.most, len(category.labels)))


def damped(marginals: Tensor, log_odds: Tensor, coupling: Tensor) -> Tensor:
    step = log_odds.sigmoid() - marginals
    entropy = (step * (log_odds.clamp(-CERTAIN, CERTAIN) - marginals.logit(1e-6))).abs().sum(1, keepdim=True) + 1e-12
    repulsion = (-step * messages(step, coupling)).sum(1, keepdim=True).clamp(min=0)
    return marginals + step * entropy / (entropy + repulsion)


def widen(potentials: Potentials) -> Potentials:
    unary, coupling = potentials
    dtype = torch.promote_types(unary.dtype, torch.float32)
    return Potentials(unary.to(dtype), None if coupling is None else coupling.to(dtype))
