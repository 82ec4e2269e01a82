"""Label probabilities under the couplings and the counts, as a differentiable layer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from collannot_torch.errors import CollannotError
from collannot_torch.inference.counts import LARGEST_SCORE, Choice, Counts
from collannot_torch.inference.factors import MOST_COUNTED, CountTree, Enumerated, ExpectedCount, LabelSets, is_small
from collannot_torch.inference.potentials import Evidence, Potentials, full_precision, messages
from collannot_torch.inference.rules import Rules
from collannot_torch.labels.vocabulary import Vocabulary

ITERATIONS = 3


Factor = Enumerated | CountTree | ExpectedCount


class Fit(NamedTuple):
    """One category's distribution: its factor at a field. The tensors are `(batch, labels)`."""

    factor: Factor
    field: Tensor
    log_odds: Tensor


class Loss(NamedTuple):
    """Each song's loss in nats, summed over its labels, and the total weight of those labels. Both are `(batch,)`."""

    total: Tensor
    labels: Tensor

    def mean(self) -> Tensor:
        """Return the batch's loss for each label, which is 0 if no label counts."""
        return self.total.sum() / self.labels.sum().clamp(min=1e-12)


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
        self.counts, self.rules = Counts(vocabulary), Rules(vocabulary)
        shapes = enumerate(zip(self.counts.sizes, self.counts.limits, strict=True))
        self.sets = nn.ModuleDict({str(index): LabelSets(*shape) for index, shape in shapes if is_small(*shape)})

    def forward(self, potentials: Potentials, evidence: Evidence | None = None) -> Tensor:
        """Return each label's finite log-odds, `(batch, labels)`, which keep the vocabulary's rules."""
        self.counts.check_shapes(potentials, evidence)
        return self.rules.probabilities(self.marginals(potentials, self.rules.complete(evidence)), evidence)

    def loss(
        self,
        potentials: Potentials,
        targets: Tensor,
        known: Tensor | None = None,
        given: Tensor | None = None,
        *,
        weights: Tensor | None = None,
        likelihood: bool = False,
    ) -> Loss:
        """Return each song's loss over its `known` labels, and how many labels that is.

        `targets` are bool, or soft labels from 0 to 1. They and the masks are `(batch, labels)`. Known labels that are
        `given` serve as evidence and are not scored, which teaches the couplings to use them. Labels that need the
        prerequisite count only as far as a song has it.

        The loss is the marginals' cross-entropy, with `weights` broadcast over the labels. It is taken before the rules
        lower any marginal, so that no label loses its gradient. With `likelihood` it is the negative log-likelihood
        of Duan et al. 2008, Eq. 8, log Z - log Z(known labels), where `bound` stands for each log Z.
        """
        unary = potentials.unary
        self.counts.check_shapes(potentials, None)
        if any(mask is not None and mask.shape != unary.shape for mask in (targets, known, given)):
            raise CollannotError(f"expected labels of shape {tuple(unary.shape)}, like the logits")
        if likelihood and weights is not None:
            raise CollannotError("the likelihood is of a song's labels together, so it takes no weights for labels")
        known = torch.ones_like(unary, dtype=torch.bool) if known is None else known.bool()
        targets = torch.where(known, targets, 0).to(torch.promote_types(unary.dtype, torch.float32))
        evidence = None if given is None else self.rules.complete(Evidence(targets >= 0.5, given.bool() & known))
        relevance = self.rules.relevance(targets, known)
        scored = (known if evidence is None else known & ~evidence.known) * relevance
        if likelihood:
            fixed = (relevance < 0.5).expand_as(known)
            if evidence is not None:
                targets, fixed = torch.where(known, targets, evidence.present), fixed | evidence.known
            total = self.bound(potentials, targets, fixed) - self.bound(potentials, targets, fixed | known)
            return Loss(total, scored.sum(1))
        if weights is not None:
            scored = scored * weights
        losses = binary_cross_entropy_with_logits(self.marginals(potentials, evidence), targets, reduction="none")
        return Loss((losses * scored).sum(1), scored.sum(1))

    def marginals(self, potentials: Potentials, evidence: Evidence | None) -> Tensor:
        """Return the log-odds under the counts and couplings alone. Those of known labels mean nothing."""
        unary, coupling = widen(potentials)
        if not self.counts.sizes:
            return unary
        coupling = self.rules.separate(coupling)
        with full_precision(unary):
            if evidence is not None and coupling is not None:
                unary = unary + messages((evidence.present & evidence.known).to(unary.dtype), coupling)
            fits = self.fit(Potentials(unary, coupling), evidence)
        return torch.cat([fit.log_odds for fit in fits], 1)

    def bound(self, potentials: Potentials, targets: Tensor | None = None, known: Tensor | None = None) -> Tensor:
        """Return E_q[score] + H(q), `(batch,)`, which is at most log Z under the counts, and equals it if q is exact.

        With `targets` and `known`, Z sums only over the annotations in which the known labels are at their targets.
        """
        self.counts.check_shapes(potentials, None)
        unary, coupling = widen(potentials)
        coupling, evidence, fixed_score = self.rules.separate(coupling), None, unary.new_zeros(unary.shape[0])
        if not self.counts.sizes:
            return fixed_score
        with full_precision(unary):
            if targets is not None and known is not None:
                fixed = (targets * known).to(unary.dtype)
                evidence, fixed_score = Evidence(fixed >= 0.5, known), Potentials(unary, coupling).score(fixed)
                unary = unary if coupling is None else unary + messages(fixed, coupling)
            fits = self.fit(Potentials(unary, coupling), evidence)
            marginals = torch.cat([fit.log_odds for fit in fits], 1).sigmoid()
            bound = Potentials(unary, None if coupling is None else self.across(coupling)).score(marginals)
            for (factor, field, _), span in zip(fits, self.counts.spans, strict=True):
                # The entropy; for an enumerated category, with the expected score of its inner couplings.
                bound = bound + factor.log_partition(field) - (marginals[:, span] * field).sum(1)
                if coupling is not None and not isinstance(factor, Enumerated):
                    bound = bound + factor.expected_coupling(field, coupling[..., span, span])
        return bound + fixed_score

    def fit(self, potentials: Potentials, evidence: Evidence | None) -> list[Fit]:
        """Fit the labels that the evidence leaves free. Its messages must already be in the unary scores."""
        choices = self.counts.split(self.counts(evidence))
        unary, coupling = potentials
        sizes = self.counts.sizes
        if coupling is None:
            factors = [self.factor(index, choice, None, unary.dtype) for index, choice in enumerate(choices)]
            return [Fit(f, field, f.log_odds(field)) for f, field in zip(factors, unary.split(sizes, 1), strict=True)]
        inner = [block.split(sizes, -2)[index] for index, block in enumerate(coupling.split(sizes, -1))]
        factors = [self.factor(index, choice, inner[index], unary.dtype) for index, choice in enumerate(choices)]
        incoming = self.across(coupling).split(sizes, -1) if sizes[1:] else ()
        return self.ascend(factors, unary.split(sizes, 1), incoming, inner)

    def ascend(
        self, factors: list[Factor], unaries: Sequence[Tensor], incoming: Sequence[Tensor], inner: Sequence[Tensor]
    ) -> list[Fit]:
        """Coordinate ascent on the bound. A category sends nothing before its first visit, nor do known labels."""
        marginals = [torch.zeros_like(unary) for unary in unaries]
        for iteration in range(self.iterations):
            fits = []
            for index, factor in enumerate(factors):
                field = unaries[index]
                if factors[1:]:
                    field = field + messages(torch.cat(marginals, 1), incoming[index])
                hears_itself = iteration > 0 and not isinstance(factor, Enumerated)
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
        limit = self.counts.limits[index]
        return (ExpectedCount if limit > MOST_COUNTED else CountTree)(choice, limit)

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
