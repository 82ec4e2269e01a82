"""The best annotation within the counts."""

import torch
from torch import Tensor, nn

from collannot_torch.inference.counts import BARRED, LARGEST_SCORE, Choice, Counts
from collannot_torch.inference.potentials import Evidence, Potentials, full_precision, messages, pair_mask
from collannot_torch.inference.search import Found, search
from collannot_torch.labels.vocabulary import Vocabulary

CHAINS = 32
QUICK = (0.8, 0.3, 0.0)
THOROUGH = (0.7, 0.55, 0.4, 0.25, 0.1, 0.0)
"""For each sweep, the deviation of a label's noise as a multiple of the norm of its couplings."""
QUORUM = 6
"""The chains that must agree on the best annotation for a quick search to be trusted."""
WORKSPACE = 2**22
"""About how many numbers a search holds at once. Larger batches are searched in parts."""


class Decoder(nn.Module):
    """argmax score(y) over the annotations that satisfy every count (Duan et al. 2008, Eq. 4, 7 and 8).

    Without couplings the answer is exact. With them the problem is NP-hard, and the answer is the best of `CHAINS`
    local searches, each led its own way by noise on the unary scores that fades from sweep to sweep. Songs whose
    chains disagree are searched again, more slowly. The noise is the same for every song and call, so a song's
    answer depends on nothing but its potentials.

    Pairs in `conflicts`, `(labels, labels)` bool, are not chosen together unless counts or evidence force it.
    """

    conflicts: Tensor | None
    noise: Tensor

    def __init__(self, vocabulary: Vocabulary, conflicts: Tensor | None = None) -> None:
        super().__init__()
        self.counts = Counts(vocabulary)
        labels = len(vocabulary)
        mask = None if conflicts is None else pair_mask(conflicts, labels)
        self.register_buffer("conflicts", mask if mask is not None and mask.any() else None, persistent=False)
        levels = torch.tensor(QUICK + THOROUGH)[:, None, None]
        noise = torch.randn(len(levels), labels, CHAINS, generator=torch.Generator().manual_seed(0))
        self.register_buffer("noise", levels * noise, persistent=False)
        slots = sum(size * limit for size, limit in zip(self.counts.sizes, self.counts.limits, strict=True))
        self.songs_at_once = max(WORKSPACE // (labels**2 + CHAINS * (slots + 4 * labels)), 1)

    @torch.no_grad()
    def forward(self, potentials: Potentials, evidence: Evidence | None = None) -> Tensor:
        """`(batch, labels)` bool."""
        self.counts.check_shapes(potentials, evidence)
        choice = self.counts(evidence)
        unary, coupling = tame(potentials.unary), potentials.coupling
        choice = Choice(*(part.expand(len(unary), -1) for part in choice))
        given = torch.zeros_like(choice.free) if evidence is None else evidence.present & evidence.known
        if coupling is not None:
            chosen, in_doubt = torch.empty_like(given), given.new_ones(len(given))
        elif self.conflicts is not None:
            chosen, coupling = self.top(unary, choice), unary.new_zeros(self.conflicts.shape)
            in_doubt = (messages((chosen | given).float(), self.conflicts.float()) * chosen).any(1)
        else:
            return self.top(unary, choice) | given

        best = unary.new_full((len(unary),), -torch.inf)
        for noise in self.noise.split([len(QUICK), len(THOROUGH)]):
            doubted = in_doubt.nonzero()[:, 0]
            for start in range(0, len(doubted), self.songs_at_once):
                rows = doubted[start : start + self.songs_at_once]
                couplings = tame(coupling if coupling.dim() == 2 else coupling.index_select(0, rows))
                left = Choice(*(part[rows] for part in choice))
                with full_precision(unary):
                    found = self.solve(unary[rows], couplings, given[rows], left, noise)
                chosen[rows] = torch.where((found.score <= best[rows])[:, None], chosen[rows], found.chosen)
                best[rows], in_doubt[rows] = found.score, found.votes < QUORUM
        return chosen | given

    def top(self, unary: Tensor, choice: Choice) -> Tensor:
        """In each category the labels with positive scores, or as many of the best as the counts demand."""
        parts = []
        categories = unary.masked_fill(~choice.free, -BARRED).split(self.counts.sizes, 1)
        for scores, (_, fewest, most) in zip(categories, self.counts.split(choice), strict=True):
            order = scores.argsort(dim=1, descending=True, stable=True)
            count = (scores > 0).sum(1, keepdim=True).clamp(fewest, most)
            taken = torch.arange(scores.shape[1], device=scores.device) < count
            parts.append(taken.scatter(1, order, taken))
        return torch.cat(parts, 1)

    def solve(self, unary: Tensor, coupling: Tensor, given: Tensor, choice: Choice, noise: Tensor) -> Found:
        """Search the free labels. A conflict becomes a coupling that outweighs all of the song's scores."""
        spread = coupling.norm(dim=-1).expand_as(unary)
        if self.conflicts is not None:
            spread = spread + self.conflicts.any(1) * unary.std(1, correction=0, keepdim=True)
            penalty = 2 * (unary.abs() + coupling.abs().sum(-1)).sum(1) + 1
            coupling = coupling - penalty[:, None, None] * self.conflicts
        unary = unary + messages(given.float(), coupling)
        return search(unary, coupling.reshape(-1, *coupling.shape[-2:]), spread, noise, self.counts, choice)


def tame(scores: Tensor) -> Tensor:
    """Float32 scores among which `BARRED` has no rival, so that the counts hold even for NaN and infinity."""
    return scores.float().nan_to_num().clamp_(-LARGEST_SCORE, LARGEST_SCORE)
