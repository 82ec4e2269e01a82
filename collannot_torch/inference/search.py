"""Look for the best annotation under couplings by many local searches at once, none of which leaves the counts.

Tensors are `(groups, labels, songs, chains)`, where the songs of a group share their couplings: all songs are in
one group, or each is in its own. Choices are one-hot, so that the work is matrix products and element-wise
arithmetic, which run ten times as fast as `argmax` and `gather`.
"""

from itertools import accumulate

import torch
from torch import Tensor, nn

from collannot_torch.inference.counts import BARRED, Choice, Counts
from collannot_torch.inference.loops import repeat, settle
from collannot_torch.inference.potentials import messages

CHAINS = 32
QUICK = (0.8, 0.3, 0.0)
THOROUGH = (0.7, 0.55, 0.4, 0.25, 0.1, 0.0)
"""For each sweep, the deviation of a label's noise as a multiple of the norm of its couplings."""
QUORUM = 6
"""The number of chains that must agree on the best annotation for a quick search to be trusted."""
SHORTLIST = 256
"""The most labels that a category gets beyond its minimum count, and the most candidates that it has beyond those."""
WORKSPACE = 2**22
"""About how many numbers a search holds at once. Larger batches are searched in parts."""


class LocalSearch(nn.Module):
    """Takes the best of `CHAINS` searches, each led its own way by noise on the unary scores that fades sweep by sweep.

    The problem is NP-hard, so the optimum can be missed. Songs whose chains disagree are searched again, more slowly.
    The noise is the same for every song and call.
    """

    noise: Tensor
    """`(sweeps, candidates, chains)`."""
    shortlist: Tensor
    """`(candidates,)`, the positions in `Counts.order` that are searched."""

    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts
        shapes = list(zip(counts.sizes, counts.limits, counts.fewest[0].tolist(), strict=True))
        self.limits = [min(limit, fewest + SHORTLIST) for _, limit, fewest in shapes]
        sizes = [min(size, limit + SHORTLIST) for size, limit in zip(counts.sizes, self.limits, strict=True)]
        self.spans = [(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
        shortlist = (counts.rank < torch.tensor(sizes)[counts.category]).nonzero()[:, 0]
        noise = torch.randn(len(QUICK + THOROUGH), sum(sizes), CHAINS, generator=torch.Generator().manual_seed(0))
        self.register_buffer("noise", torch.tensor(QUICK + THOROUGH)[:, None, None] * noise, persistent=False)
        self.register_buffer("shortlist", shortlist.contiguous(), persistent=False)
        slots = sum(size * limit for size, limit in zip(sizes, self.limits, strict=True))
        self.songs_at_once = max(WORKSPACE // (1 + sum(sizes) ** 2 + CHAINS * (slots + 4 * sum(sizes))), 1)

    def forward(self, unary: Tensor, coupling: Tensor, given: Tensor, choice: Choice) -> Tensor:
        """Return the labels to add, `(batch, labels)` bool, to those that are `given`."""
        unary = (unary + messages(given.float(), coupling)).masked_fill(~choice.free, -BARRED)

        def attempt(step: Tensor, state: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
            (_, best, best_score), (unary, fewest, most, *own) = state, inputs
            first = step * len(QUICK)
            sweeps = first, first + len(QUICK) + step * (len(THOROUGH) - len(QUICK))
            chosen, score, votes = self.among_candidates(unary, own[0] if own else coupling[None], fewest, most, sweeps)
            kept = (score <= best_score) & (step > 0)
            return [(votes < QUORUM) & (step == 0), torch.where(kept[:, None], best, chosen), score]

        state = [torch.ones_like(given[:, 0]), torch.zeros_like(unary), torch.zeros_like(unary[:, 0])]
        inputs = [unary, choice.fewest.float(), choice.most.float(), *[coupling][: coupling.dim() - 2]]
        return settle(attempt, state, inputs, self.songs_at_once)[1] > 0

    def among_candidates(
        self, unary: Tensor, coupling: Tensor, fewest: Tensor, most: Tensor, sweeps: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Call `run` on each song's best labels of the categories that are too large to be searched whole."""
        if self.shortlist.shape[0] == unary.shape[1]:
            return self.run(unary, coupling, fewest, most, sweeps)
        places = self.counts.order(unary).index_select(1, self.shortlist)
        group = torch.arange(coupling.shape[0], device=unary.device)[:, None, None]
        coupling = coupling[group, places[:, :, None], places[:, None]]
        chosen, score, votes = self.run(unary.gather(1, places), coupling, fewest, most, sweeps)
        return torch.zeros_like(unary).scatter(1, places, chosen), score, votes

    def run(
        self, unary: Tensor, coupling: Tensor, fewest: Tensor, most: Tensor, sweeps: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run every song's chains from empty annotations through a range of sweeps.

        Return the best chain's labels, `(songs, labels)`, its score, and the number of chains that ended there.
        """
        labels = unary.shape[1]
        spread = coupling.square().sum(2).sqrt()[:, :, None, None]
        unary, fewest, most = (
            values.reshape(coupling.shape[0], -1, values.shape[1]).transpose(1, 2).contiguous()[..., None]
            for values in (unary, fewest, most)
        )

        def sweep(number: Tensor, state: list[Tensor]) -> list[Tensor]:
            chosen, slots = state[0].clone(), state[1:]
            fields = unary + spread * self.noise.index_select(0, number[None])[:, :, None]
            for index, ((start, end), limit) in enumerate(zip(self.spans, self.limits, strict=True)):
                bounds = fewest[:, index, None] - 0.5, most[:, index, None] - 0.5
                field = _received(fields[:, start:end], coupling[:, start:end], chosen)
                inner = coupling[:, start:end, start:end]
                own, refilled = _refill(field, inner, chosen[:, start:end], slots[:limit], *bounds)
                chosen[:, start:end] = own
                slots = slots[limit:] + refilled
            return [chosen, *slots]

        sizes = [end - start for (start, end), limit in zip(self.spans, self.limits, strict=True) for _ in range(limit)]
        empty = [unary.new_zeros(unary.shape[0], size, unary.shape[2], CHAINS) for size in (labels, *sizes)]
        chosen = repeat(sweep, empty, *sweeps)[0]
        scores = (_received(2 * unary.expand_as(chosen), coupling, chosen) * chosen).sum(1, keepdim=True)
        best = chosen.gather(3, scores.argmax(3, keepdim=True).expand(-1, labels, -1, -1))
        votes = (1 - (chosen - best).abs().amax(1)).sum(2)
        return best[..., 0].transpose(1, 2).reshape(-1, labels), scores.amax(3).flatten() / 2, votes.flatten()


def _refill(
    field: Tensor, inner: Tensor, own: Tensor, slots: list[Tensor], fewest: Tensor, most: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Give each of a category's slots in turn its best label, or none, which tries every way to add, drop or swap one.

    `own` is the sum of the slots, and `field` holds the category's scores given all labels, its own included.
    """
    precedence = torch.arange(own.shape[1], 0, -1, device=own.device, dtype=own.dtype)[:, None, None]
    refilled: list[Tensor] = []
    for slot in slots:
        own = own - slot
        field = _received(field, inner, refilled[-1] - slot if refilled else -slot)
        others = own.sum(1, keepdim=True)
        # An empty slot is worth 0, unless the other slots hold too few labels or enough.
        nothing = (others - others.maximum(fewest).minimum(most)) * BARRED + 1 / BARRED
        gains = torch.add(field, own, alpha=-BARRED)
        gains = gains.eq_(gains.amax(1, keepdim=True).maximum(nothing)).mul_(precedence)
        refilled.append(gains.eq_(gains.amax(1, keepdim=True).clamp(min=1)))
        own = own + gains
    return own, refilled


def _received(field: Tensor, coupling: Tensor, chosen: Tensor) -> Tensor:
    """Add to a field what the chosen labels send through the couplings."""
    return torch.baddbmm(field.flatten(2), coupling, chosen.flatten(2)).view_as(field)
