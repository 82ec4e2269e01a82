"""Three ways to get the marginals of one category under its counts, from the smallest categories to the largest."""

from itertools import combinations
from math import comb

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from collannot_torch.inference.counts import BARRED, LARGEST_SCORE, Choice
from collannot_torch.inference.potentials import messages

MOST_SETS = 2048
"""A category with at most this many label sets is enumerated."""
MOST_COUNTED = 64
"""A category that takes more labels than this keeps its counts in expectation, as the tree's work grows cubically."""
FLOOR = 1e-26
"""Added to probabilities before their logarithm. Its inverse leaves room for scaled gradients in float32."""


def is_small(size: int, limit: int) -> bool:
    return limit < MOST_SETS.bit_length() and sum(comb(size, count) for count in range(limit + 1)) <= MOST_SETS


class LabelSets(nn.Module):
    """Every set of at most `limit` out of `size` labels; also those too small, as evidence may supply the rest."""

    members: Tensor
    """`(sets, labels)` bool."""
    pairs: Tensor
    """`(2, pairs)`, the labels that can meet in a set."""

    def __init__(self, size: int, limit: int) -> None:
        super().__init__()
        labels = range(size)
        sets = [chosen for count in range(limit + 1) for chosen in combinations(labels, count)]
        members = torch.tensor([[label in chosen for label in labels] for chosen in sets])
        pairs = torch.tensor([chosen for chosen in sets if len(chosen) == 2], dtype=torch.long).view(-1, 2).T
        self.register_buffer("members", members, persistent=False)
        self.register_buffer("pairs", pairs, persistent=False)

    def forward(self, choice: Choice, inner: Tensor | None, dtype: torch.dtype) -> "Enumerated":
        members = self.members.to(dtype)
        counts = members.sum(1, keepdim=True)
        faults = (counts - counts.clamp(choice.fewest.T, choice.most.T)).abs() + members @ (~choice.free).to(dtype).T
        base = faults * -BARRED
        if inner is not None and self.pairs.numel():
            first, second = self.pairs
            base = base + (members[:, first] * members[:, second]) @ torch.atleast_2d(inner[..., first, second]).T
        return Enumerated(members, base)


class Enumerated:
    """q(y) ∝ exp(y·field + y'Wy / 2) over a category's allowed sets, where W holds its inner couplings.

    `base`, `(sets, batch)`, is the second term, or far below any score for a set that is not allowed.
    """

    def __init__(self, members: Tensor, base: Tensor) -> None:
        self.members, self.base = members, base
        self.states = torch.cat([members, 1 - members], 1).T

    def log_odds(self, field: Tensor) -> Tensor:
        """Values level off near ±60, where they keep their true slope of 1 in the label's own field."""
        masses = (self.states @ self.scores(field).softmax(0)).T
        on, off = (masses + FLOOR).log().chunk(2, 1)
        lost_slope = (FLOOR / (masses.detach() + FLOOR)).unflatten(1, (2, -1)).sum(1)
        return on - off + lost_slope * (field - field.detach())

    def log_partition(self, field: Tensor) -> Tensor:
        return self.scores(field).logsumexp(0)

    def scores(self, field: Tensor) -> Tensor:
        """`(sets, batch)`, from `(batch, labels)`. With the batch last, a few sets are vectorised as well as many."""
        return torch.addmm(self.base, self.members, field.T)


class CountTree:
    """q(y) ∝ exp(y·field) over the sets that `choice` allows, none of which has more than `limit` labels.

    The labels are independent coins, conditioned on their sum. Going up the tree, each node gets the distribution
    of the count below it; going down, the weight that the other labels give to each such count. That takes
    O(labels × limit) work in O(log labels) steps. Messages are `(counts, nodes, batch)`.
    """

    def __init__(self, choice: Choice, limit: int) -> None:
        self.choice, self.limit = choice, max(limit, 1)

    def log_odds(self, field: Tensor) -> Tensor:
        """`(batch, labels)`. Beyond ±60 the values are too small in size, but keep their sign and slope."""
        logits, log_weights = self.tilt(field)
        off, on = (self.descend(coins(logits), log_weights.softmax(0)[:, None]) + FLOOR).log()
        return logits + (on - off).T

    def log_partition(self, field: Tensor) -> Tensor:
        logits, log_weights = self.tilt(field)
        leaves = coins(logits)
        mass = (leaves * self.descend(leaves, log_weights.softmax(0)[:, None]))[:, 0].sum(0)
        return softplus(logits, threshold=40).sum(1) + log_weights.logsumexp(0) + mass.log()

    def expected_coupling(self, field: Tensor, coupling: Tensor) -> Tensor:
        """E[y'Wy / 2], `(batch,)`, from the marginals given each label in turn."""
        free, fewest, most = self.choice
        labels = torch.arange(field.shape[1], device=field.device)
        fewest, most = (fewest - 1).clamp(min=0), (most - 1).clamp(min=0)
        others = (CountTree(Choice(free & (labels != label), fewest, most), self.limit) for label in range(len(labels)))
        received = [
            (tree.log_odds(field).sigmoid() * row).sum(1) for tree, row in zip(others, coupling.unbind(-2), strict=True)
        ]
        return (self.log_odds(field).sigmoid() * torch.stack(received, 1)).sum(1) / 2

    def tilt(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The same q as coins' logits `field + λ` and log weights `-λ count`, `(counts, batch)`.

        λ brings the coins' expected sum to within a half of the allowed counts. What matters then has a probability
        near 1, however large the field, and the tree needs no logarithms. Order statistics find λ to within
        log(labels), and each Newton step gains about 1.
        """
        free, fewest, most = self.choice
        field = field.masked_fill(~free, -BARRED)
        fixed = field.detach()
        ranked = pad(pad(fixed, (0, 1), value=-torch.inf).topk(self.limit + 1).values, (1, 0), value=torch.inf)
        last_in, first_out = (ranked.gather(1, rank.expand(field.shape[0], 1)) for rank in (fewest, most + 1))
        shift = (-last_in).clamp(min=0) - first_out.clamp(min=0)
        for _ in range(field.shape[1].bit_length() - 3):
            heads = (fixed + shift).sigmoid()
            mean, variance = heads.sum(1, keepdim=True), (heads * (1 - heads)).sum(1, keepdim=True)
            shift = shift + (mean.clamp(fewest - 0.5, most + 0.5) - mean) / variance.clamp(min=0.25)
        counts = torch.arange(self.limit + 1, device=field.device)
        return field + shift, (-shift * counts).masked_fill((counts < fewest) | (counts > most), -torch.inf).T

    def descend(self, below: Tensor, weights: Tensor) -> Tensor:
        """For each node, the expected weight of the total count given the node's own, from the nodes' distributions."""
        size, nodes, _ = below.shape
        if nodes == 1:
            return weights[:size]
        if nodes % 2:
            nothing = pad(torch.ones_like(below[:1, :1]), (0, 0, 0, 0, 0, size - 1))
            return self.descend(torch.cat([below, nothing], 1), weights)[:, :nodes]
        left, right = below.chunk(2, 1)
        counts = torch.arange(min(2 * size - 1, self.limit + 1), device=below.device)
        adds_up = (counts[:, None, None] == counts[:size, None] + counts[:size]).to(below.dtype)
        above = weights[: len(counts)]
        if nodes > 2:
            above = self.descend(torch.tensordot(adds_up, left[:, None] * right, 2), weights)
        joint = torch.tensordot(adds_up.permute(1, 2, 0), above, 1)
        return torch.cat([(joint * right).sum(1), (joint * left[:, None]).sum(0)], 1)


class ExpectedCount:
    """Independent labels, whose scores are all shifted just so far that their expected number is within the counts.

    This is exact where the counts allow every set. Otherwise the error falls as the count's variance grows.
    """

    def __init__(self, choice: Choice, limit: int) -> None:
        self.choice, self.limit = choice, limit

    def log_odds(self, field: Tensor) -> Tensor:
        return field.masked_fill(~self.choice.free, -BARRED) + self.shift(field)

    def log_partition(self, field: Tensor) -> Tensor:
        logits = self.log_odds(field)
        return (softplus(logits, threshold=40) - self.shift(field) * logits.sigmoid()).sum(1)

    def expected_coupling(self, field: Tensor, coupling: Tensor) -> Tensor:
        marginals = self.log_odds(field).sigmoid()
        return (marginals * messages(marginals, coupling)).sum(1) / 2

    def shift(self, field: Tensor) -> Tensor:
        """Return the shift, `(batch, 1)`, by bisection and then one Newton step, which carries its gradient."""
        free, fewest, most = self.choice
        field = field.masked_fill(~free, -BARRED)
        fixed = field.detach()
        unshifted = fixed.sigmoid().sum(1, keepdim=True)
        target = unshifted.maximum(fewest.to(field)).minimum(most.to(field))
        shift = -fixed.topk(self.limit).values.gather(1, (target.long() - 1).clamp(min=0)).clamp(min=-LARGEST_SCORE)
        for power in range(4, -8, -1):
            shift = shift + 2.0**power * (target - (fixed + shift).sigmoid().sum(1, keepdim=True)).sign()
        heads = (field + shift).sigmoid()
        variance = (heads * (1 - heads)).sum(1, keepdim=True).detach().clamp(min=0.01)
        return (shift + (target - heads.sum(1, keepdim=True)) / variance) * (target != unshifted)


def coins(logits: Tensor) -> Tensor:
    """The tree's leaves, `(2, labels, batch)`."""
    return torch.stack([-logits.T, logits.T]).sigmoid()
