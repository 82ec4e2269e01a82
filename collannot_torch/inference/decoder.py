"""The best annotation within the counts."""

import torch
from torch import Tensor, nn

from collannot_torch.inference.counts import Choice, Counts
from collannot_torch.inference.potentials import Evidence, Potentials, messages, pair_mask
from collannot_torch.vocabulary import Vocabulary


class Decoder(nn.Module):
    """argmax score(y) over the annotations that satisfy every count."""

    conflicts: Tensor | None

    def __init__(self, vocabulary: Vocabulary, conflicts: Tensor | None = None) -> None:
        super().__init__()
        self.counts = Counts(vocabulary)
        mask = None if conflicts is None else pair_mask(conflicts, len(vocabulary))
        self.register_buffer("conflicts", mask, persistent=False)

    @torch.no_grad()
    def forward(self, potentials: Potentials, evidence: Evidence | None = None) -> Tensor:
        """`(batch, labels)` bool."""
        choice = self.counts(potentials, evidence)
        unary, coupling = potentials
        given = torch.zeros_like(unary, dtype=torch.bool) if evidence is None else evidence.present & evidence.known
        chosen = self.top(unary, choice)
        if coupling is None and self.conflicts is None:
            return chosen | given
        labels = unary.shape[1]
        coupling = unary.new_zeros(labels, labels) if coupling is None else coupling
        if self.conflicts is not None:
            coupling = coupling - self.conflicts * (2 * (unary.abs() + coupling.abs().sum(-1)).amax() + 1)
        category = self.counts.category
        for _ in range(20):
            gain = (unary + messages((chosen | given).to(unary.dtype), coupling)) * torch.where(chosen, -1, 1)
            gain = gain.masked_fill(~choice.free, -torch.inf)
            count = self.counts.count(chosen)
            alone = torch.where(chosen, (count > choice.fewest)[:, category], (count < choice.most)[:, category])
            swaps = (category[:, None] == category) & (chosen[:, None] != chosen[:, :, None])
            moves = (gain[:, None] + gain[:, :, None] - coupling).masked_fill(~swaps, -torch.inf)
            moves.diagonal(0, 1, 2).copy_(gain.masked_fill(~alone, -torch.inf))
            best, move = moves.flatten(1).max(1, keepdim=True)
            index = torch.arange(labels, device=unary.device)
            chosen = chosen ^ (((index == move // labels) | (index == move % labels)) & (best > 0))
        return chosen | given

    def top(self, unary: Tensor, choice: Choice) -> Tensor:
        parts = []
        for scores, (free, fewest, most) in zip(
            unary.split(self.counts.sizes, 1), self.counts.split(choice), strict=True
        ):
            scores = scores.masked_fill(~free, -torch.inf)
            ranks = scores.argsort(dim=1, descending=True, stable=True).argsort(1)
            parts.append(ranks < (scores > 0).sum(1, keepdim=True).clamp(fewest, most))
        return torch.cat(parts, 1)
