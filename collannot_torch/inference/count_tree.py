"""Exact inference for a large category's counts, by passing count distributions through a binary tree."""

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from collannot_torch.inference.counts import BARRED, Choice
from collannot_torch.inference.enumerated import FLOOR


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


def coins(logits: Tensor) -> Tensor:
    """The tree's leaves, `(2, labels, batch)`."""
    return torch.stack([-logits.T, logits.T]).sigmoid()
