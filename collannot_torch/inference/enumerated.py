"""Exact inference inside a small category, by listing its label sets."""

from itertools import combinations
from math import comb

import torch
from torch import Tensor, nn

from collannot_torch.inference.counts import BARRED, Choice

MOST_SETS = 2048
FLOOR = 1e-26
"""Added to probabilities before their logarithm. Its inverse leaves room for scaled gradients in float32."""


def is_small(size: int, limit: int) -> bool:
    return sum(comb(size, count) for count in range(limit + 1)) <= MOST_SETS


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
