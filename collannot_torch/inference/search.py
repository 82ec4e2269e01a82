"""Look for the best annotation by many local searches at once, none of which leaves the counts.

Tensors are `(groups, labels, songs, chains)`, where the songs of a group share their couplings: all songs are in
one group, or each is in its own. Choices are one-hot, so that the work is matrix products and element-wise
arithmetic, which run ten times as fast as `argmax` and `gather`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from collannot_torch.inference.counts import BARRED, Choice, Counts


class Found(NamedTuple):
    chosen: Tensor
    """`(songs, labels)` bool, the best chain's labels."""
    score: Tensor
    votes: Tensor
    """`(songs,)`, how many chains ended there."""


@torch.inference_mode()
def search(unary: Tensor, coupling: Tensor, spread: Tensor, noise: Tensor, counts: Counts, choice: Choice) -> Found:
    """Run every song's chains from empty annotations.

    Each layer of `noise` is one sweep over the categories, in which a chain sees the scores `unary + spread × noise`.
    `unary` and `spread` are `(songs, labels)`, `coupling` is `(groups, labels, labels)` and `noise` is
    `(sweeps, labels, chains)`.
    """
    songs, labels = unary.shape
    unary, spread, free, fewest, most = (
        values.float().reshape(len(coupling), -1, values.shape[1]).mT.contiguous()[..., None]
        for values in (unary, spread, *choice)
    )
    unary = unary.masked_fill(free == 0, -BARRED)
    chosen = unary.new_zeros(*unary.shape[:3], noise.shape[2])
    categories = [
        Slots(chosen, coupling, span, part, limit)
        for span, part, limit in zip(counts.spans, counts.split(Choice(free, fewest, most)), counts.limits, strict=True)
    ]
    for layer in noise.float()[:, :, None]:
        for slots, span in zip(categories, counts.spans, strict=True):
            slots.refill((spread[:, span] * layer[span]).add_(unary[:, span]))
    scores = (coupling @ chosen.flatten(2)).view_as(chosen).add_(unary, alpha=2).mul_(chosen).sum(1, keepdim=True)
    best = chosen.take_along_dim(scores.argmax(3, keepdim=True), 3)
    votes = chosen.eq_(best).amin(1).sum(2)
    return Found(best[..., 0].mT.reshape(songs, labels) > 0, scores.amax(3).flatten() / 2, votes.flatten())


class Slots:
    """One category's part of `chosen`, as `limit` slots that each hold one label or none, and start empty.

    Giving each slot in turn its best content tries every way to add, drop or swap a label.
    """

    def __init__(self, chosen: Tensor, coupling: Tensor, span: slice, choice: Choice, limit: int) -> None:
        self.chosen, self.own = chosen.flatten(2), chosen[:, span]
        self.incoming, self.inner = coupling[:, span], coupling[:, span, span]
        self.slots = chosen.new_zeros(limit, *self.own.shape).unbind()
        self.fewest, self.most = choice.fewest - 0.5, choice.most - 0.5
        self.precedence = torch.arange(self.own.shape[1], 0.0, -1, device=chosen.device)[:, None, None]

    def refill(self, field: Tensor) -> None:
        """`field` comes as the category's unary scores, and is used up."""
        for index, slot in enumerate(self.slots):
            self.own.sub_(slot)
            if index == 0:
                field.flatten(2).baddbmm_(self.incoming, self.chosen)
            else:
                field.flatten(2).baddbmm_(self.inner, (self.slots[index - 1] - slot).flatten(2))
            self.keep_best(torch.add(field, self.own, alpha=-BARRED, out=slot))
            self.own.add_(slot)

    def keep_best(self, gains: Tensor) -> None:
        """Turn `gains` into 1 for the first of the best labels, if it beats an empty slot, and 0 elsewhere."""
        others = self.own.sum(1, keepdim=True)
        # Nothing is worth 0, unless the other slots hold too few labels or enough.
        nothing = (others - others.clamp(self.fewest, self.most)).mul_(BARRED).add_(1 / BARRED)
        gains.eq_(gains.amax(1, keepdim=True).clamp_(min=nothing)).mul_(self.precedence)
        gains.eq_(gains.amax(1, keepdim=True).clamp_(min=1))
