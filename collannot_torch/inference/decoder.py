"""The best annotation within the counts and the rules."""

import torch
from torch import Tensor, nn

from collannot_torch.inference.counts import BARRED, LARGEST_SCORE, Choice, Counts
from collannot_torch.inference.loops import settle
from collannot_torch.inference.potentials import Evidence, Potentials, full_precision, pair_mask
from collannot_torch.inference.rules import Rules
from collannot_torch.inference.search import LocalSearch
from collannot_torch.labels.vocabulary import Vocabulary

NODES = 300
"""Branch and bound stops for a song once it has visited this many nodes and holds an answer."""
SHORT, OVER = 2**26, 2**52
"""A label short of a count is worse than any number of conflicts, and a label over a count is never accepted."""


class Decoder(nn.Module):
    """Finds argmax score(y) over the annotations that keep every count and rule (Duan et al. 2008, Eq. 4, 7 and 8).

    Under the counts alone, the answer is exact without couplings, and comes from `LocalSearch` with them. Where that
    answer breaks a rule, branch and bound fixes one of the labels concerned, first as present and then as absent, and
    solves again. The prerequisite's category is decided on its own scores; without the prerequisite, the others stay
    empty. A song's answer depends on nothing but its own potentials and evidence.

    Pairs in `conflicts`, `(labels, labels)` bool, are chosen together only if counts, rules or evidence force it.
    """

    conflicts: Tensor
    """`(2, pairs)`, in both orders."""

    def __init__(self, vocabulary: Vocabulary, conflicts: Tensor | None = None) -> None:
        super().__init__()
        self.counts, self.rules = Counts(vocabulary), Rules(vocabulary)
        self.search = LocalSearch(self.counts)
        mask = self.rules.separate(None if conflicts is None else pair_mask(conflicts, len(vocabulary)).cpu())
        pairs = torch.empty(2, 0, dtype=torch.long) if mask is None else mask.nonzero().T.contiguous()
        self.register_buffer("conflicts", pairs, persistent=False)

    def forward(self, potentials: Potentials, evidence: Evidence | None = None) -> Tensor:
        """Return the chosen labels, `(batch, labels)` bool."""
        self.counts.check_shapes(potentials, evidence)
        unary, coupling = tame(potentials.unary), potentials.coupling
        nothing = torch.zeros_like(unary, dtype=torch.bool)
        if not self.counts.sizes:
            return nothing
        present, known = self.rules.complete(evidence) or (nothing, nothing)
        evidence = Evidence(present & known, known)
        potentials = Potentials(unary, None if coupling is None else self.rules.separate(tame(coupling)))
        with full_precision(unary):
            has_pairs = self.rules.has_pairs or self.conflicts.shape[1] > 0
            chosen = self.branch_and_bound(potentials, evidence) if has_pairs else self.solve(potentials, evidence)
        return chosen & (self.rules.applies(chosen)[:, None] | ~self.rules.dependent | evidence.present)

    def solve(self, potentials: Potentials, evidence: Evidence) -> Tensor:
        """Return the best annotation under the counts and the evidence alone."""
        choice = self.counts(evidence)
        unary, coupling = potentials
        if coupling is None:
            return self.top(unary, choice) | evidence.present
        return self.search(unary, coupling, evidence.present, choice) | evidence.present

    def top(self, unary: Tensor, choice: Choice) -> Tensor:
        """Take in each category the labels with positive scores, or as many of the best as the counts demand."""
        scores = unary.masked_fill(~choice.free, -BARRED)
        wanted = self.counts.count(scores > 0).maximum(choice.fewest).minimum(choice.most)
        taken = self.counts.rank < wanted.index_select(1, self.counts.category)
        return torch.zeros_like(scores).scatter(1, self.counts.order(scores), taken.float()) > 0

    def branch_and_bound(self, potentials: Potentials, evidence: Evidence) -> Tensor:
        """Search depth first, one node of every song's tree in each step.

        A node is its path from the root: `depth` numbers the labels that were fixed, from 1, and `denied` marks those
        that have had their turn as present. Answers are ranked by their faults first, and then by their score.
        """
        unary, coupling = potentials
        per_song = [coupling] if coupling is not None and coupling.dim() == 3 else []
        strength = unary.abs() if coupling is None else unary.abs() + coupling.abs().sum(-1)
        penalty = 2 * strength.sum(1, keepdim=True) + 1

        def visit(step: Tensor, state: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
            _, best, best_faults, best_score, depth, denied = state
            unary, penalty, given, known, fewest, most, *own = inputs
            couplings = own[0] if own else coupling
            fixed = self.rules.propagate(given | ((depth > 0) & ~denied), known | (depth > 0))
            rivals = self.rivals(fixed.present)
            chosen = self.solve(Potentials(unary - penalty * rivals, couplings), fixed)

            added, free = self.counts.count(chosen & ~known), chosen & ~fixed.known
            faults = SHORT * (fewest - added).clamp(min=0).sum(1) + OVER * ((added - most).amax(1) > 0)
            faults = faults + (rivals.long() * (chosen.long() + free.long())).sum(1)
            score = Potentials(unary * ~known, couplings).score(chosen)
            promising = (faults < best_faults) | ((faults == best_faults) & (score > best_score))
            broken = (self.rules.broken(chosen) & ~fixed.known) | (free & (self.rivals(free) > 0))
            is_broken = self.counts.count(broken).sum(1) > 0
            improves, descends = promising & ~is_broken, promising & is_broken
            best_faults = torch.where(improves, faults, best_faults)

            # Descend by fixing the best of the broken labels, or else deny the deepest label that is still present.
            label = unary.masked_fill(~broken, -BARRED).argmax(1, keepdim=True)
            deeper = depth.scatter(1, label, depth.amax(1, keepdim=True) + 1)
            turn = (depth * ~denied).amax(1, keepdim=True)
            return [
                (descends | (turn[:, 0] > 0)) & ((step < NODES) | (best_faults == OVER - 1)),
                (chosen & improves[:, None]) | (best & ~improves[:, None]),
                best_faults,
                torch.where(improves, score, best_score),
                torch.where(descends[:, None], deeper, depth * (depth <= turn)),
                (denied & (descends[:, None] | (depth < turn))) | (~descends[:, None] & (depth == turn)),
            ]

        depth = torch.zeros_like(unary, dtype=torch.long)
        state = [depth[:, 0] == 0, depth > 0, depth[:, 0] + (OVER - 1), unary[:, 0] * 0, depth, depth > 0]
        return settle(visit, state, [unary, penalty, *evidence, *self.counts(evidence)[1:], *per_song])[1]

    def rivals(self, labels: Tensor) -> Tensor:
        """Return for each label, `(batch, labels)`, how many of the marked labels it conflicts with."""
        marks = labels.float()
        if not self.conflicts.shape[1]:
            return torch.zeros_like(marks)
        sent = marks.index_select(1, self.conflicts[0])
        return torch.zeros_like(marks).scatter_add(1, self.conflicts[1].expand(marks.shape[0], -1), sent)


def tame(scores: Tensor) -> Tensor:
    """Return float32 scores among which `BARRED` has no rival, so that the counts hold even for NaN and infinity."""
    return scores.detach().float().nan_to_num().clamp(-LARGEST_SCORE, LARGEST_SCORE)
