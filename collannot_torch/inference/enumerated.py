"""Exact inference inside a small category, by listing its label sets."""

from itertools import combinations
from math import comb

import torch
from torch import Tensor, nn

from collannot_torch.inference.counts import Choice
from collannot_torch.vocabulary import Category

MOST_SETS = 2048
FLOOR = 1e-26
"""Added to probabilities before their logarithm. Its inverse leaves room for scaled gradients in float32."""


def is_small(category: Category) -> bool:
    return sum(comb(len(category.labels), count) for count in range(category.most + 1)) <= MOST_SETS


class LabelSets(nn.Module):
    """Every set of at most `most` labels. Sets below `fewest` are listed too, as evidence may supply the rest."""

    members: Tensor
    """`(sets, labels)` bool."""
    pairs: Tensor
    """`(2, pairs)`, the labels that can meet in a set."""

    def __init__(self, category: Category) -> None:
        super().__init__()
        labels = range(len(category.labels))
        sets = [chosen for count in range(category.most + 1) for chosen in combinations(labels, count)]
        members = torch.tensor([[label in chosen for label in labels] for chosen in sets])
        pairs = torch.tensor([chosen for chosen in sets if len(chosen) == 2], dtype=torch.long).view(-1, 2).T
        self.register_buffer("members", members, persistent=False)
        self.register_buffer("pairs", pairs, persistent=False)

    def forward(self, choice: Choice, inner: Tensor | None, dtype: torch.dtype) -> "Enumerated":
        members = self.members.to(dtype)
        counts = members.sum(1)
        barred = (counts < choice.fewest) | (counts > choice.most) | ((~choice.free).to(dtype) @ members.T > 0)
        base = torch.zeros_like(counts)
        if inner is not None and self.pairs.numel():
            first, second = self.pairs
            base = inner[..., first, second] @ (members.T[first] * members.T[second])
        return Enumerated(members, torch.where(barred, -torch.inf, base))


class Enumerated:
    """q(y) ∝ exp(y·field + y'Wy / 2) over a category's allowed sets, where W holds its inner couplings.

    `base`, `(batch, sets)`, is the second term, or -inf for a set that is not allowed.
    """

    def __init__(self, members: Tensor, base: Tensor) -> None:
        self.members, self.base = members, base
        self.states = torch.cat([members, 1 - members], 1)

    def probabilities(self, field: Tensor) -> Tensor:
        """`(batch, sets)`, from `(batch, labels)`."""
        return torch.addmm(self.base, field, self.members.T).softmax(1)

    def marginals(self, field: Tensor) -> Tensor:
        return self.probabilities(field) @ self.members

    def log_odds(self, field: Tensor) -> Tensor:
        """Values level off near ±60, where they keep their true slope of 1 in the label's own field."""
        masses = self.probabilities(field) @ self.states
        on, off = (masses + FLOOR).log().chunk(2, 1)
        lost_slope = (FLOOR / (masses.detach() + FLOOR)).unflatten(1, (2, -1)).sum(1)
        return on - off + lost_slope * (field - field.detach())

    def log_partition(self, field: Tensor) -> Tensor:
        return torch.addmm(self.base, field, self.members.T).logsumexp(1)
