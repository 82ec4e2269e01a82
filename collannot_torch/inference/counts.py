"""What the counts and the evidence leave to be decided."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.inference.potentials import Evidence, Potentials
from collannot_torch.labels.vocabulary import Vocabulary

LARGEST_SCORE = 1e15
BARRED = 1e30
"""Beyond any score, and finite, so that it can be multiplied by zero."""


class Choice(NamedTuple):
    """Take `fewest` to `most` of the `free` labels, which is always possible. A batch axis of 1 serves every song."""

    free: Tensor
    """`(batch, labels)` bool."""
    fewest: Tensor
    """`(batch, categories)`."""
    most: Tensor
    """`(batch, categories)`."""


class Counts(nn.Module):
    """A vocabulary's counts as tensors."""

    category: Tensor
    """`(labels,)`, each label's category."""
    rank: Tensor
    """`(labels,)`, each label's place within its category."""
    fewest: Tensor
    most: Tensor

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        categories = vocabulary.categories
        for c in categories:
            if not 0 <= c.fewest <= min(c.most, len(c.labels)):
                raise CollannotError(f"{c.name}: cannot choose {c.fewest} to {c.most} of {len(c.labels)} labels")
        self.spans = vocabulary.spans
        self.sizes = [len(c.labels) for c in categories]
        self.limits = [min(c.most, len(c.labels)) for c in categories]
        category = torch.tensor([index for index, c in enumerate(categories) for _ in c.labels], dtype=torch.long)
        self.register_buffer("category", category, persistent=False)
        rank = torch.tensor([place for size in self.sizes for place in range(size)], dtype=torch.long)
        self.register_buffer("rank", rank, persistent=False)
        self.register_buffer("fewest", torch.tensor([[c.fewest for c in categories]]).long(), persistent=False)
        self.register_buffer("most", torch.tensor([self.limits]).long(), persistent=False)

    def forward(self, evidence: Evidence | None) -> Choice:
        """Labels that are known to be present use up their category's count; any beyond it are let pass."""
        if evidence is None:
            free, taken = torch.ones_like(self.category, dtype=torch.bool)[None], torch.zeros_like(self.most)
        else:
            free, taken = ~evidence.known, self.count(evidence.present & evidence.known)
        left = self.count(free)
        return Choice(free, *((limit - taken).clamp(min=0).minimum(left) for limit in (self.fewest, self.most)))

    def count(self, chosen: Tensor) -> Tensor:
        """Return the number of labels in each category, `(batch, categories)`, from `(batch, labels)` bool."""
        categories = self.category.expand(chosen.shape[0], -1)
        return self.most.new_zeros(chosen.shape[0], len(self.sizes)).scatter_add(1, categories, chosen.long())

    def order(self, scores: Tensor) -> Tensor:
        """Return the labels' places, `(batch, labels)`, category by category and in each by falling score."""
        # A stable sort cannot be exported, so the second sort's keys spell out that the earlier of equal labels wins.
        values, places = scores.sort(dim=1, descending=True)
        level = (values != torch.cat([values[:, :1], values[:, :-1]], 1)).long().cumsum(1)
        labels = scores.shape[1]
        return places.gather(1, ((self.category[places] * labels + level) * labels + places).sort(dim=1).indices)

    def split(self, choice: Choice) -> list[Choice]:
        """One choice for each category."""
        parts = choice.free.split(self.sizes, 1), choice.fewest.split(1, 1), choice.most.split(1, 1)
        return [Choice(*part) for part in zip(*parts, strict=True)]

    def check_shapes(self, potentials: Potentials, evidence: Evidence | None) -> None:
        unary, coupling = potentials
        labels = len(self.category)
        if unary.dim() != 2 or unary.shape[1] != labels:
            raise CollannotError(f"expected scores of shape (batch, {labels}), got {tuple(unary.shape)}")
        if coupling is not None and coupling.shape != (*unary.shape, labels)[-max(coupling.dim(), 2) :]:
            expected = f"({labels}, {labels}) or (batch, {labels}, {labels})"
            raise CollannotError(f"expected couplings of shape {expected}, got {tuple(coupling.shape)}")
        if evidence is not None and any(mask.shape != unary.shape or mask.dtype != torch.bool for mask in evidence):
            raise CollannotError(f"expected evidence as two bool tensors of shape {tuple(unary.shape)}")
