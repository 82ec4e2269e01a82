"""A vocabulary's rules as tensors: what they add to evidence, and what they take from probabilities."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from collannot_torch.inference.potentials import Evidence
from collannot_torch.labels.vocabulary import Vocabulary

CERTAIN = 1000.0
"""The log-odds of a known label, whose probability is then exactly 0 or 1."""

MINOR = 12
"""Keys are numbered with the twelve major ones first."""


class Rules(nn.Module):
    """Holds a vocabulary's implications, exclusions and prerequisite, and the categories that follow from facts."""

    implies: Tensor
    """`(2, pairs)`, each label above a label that it implies, directly or not."""
    excludes: Tensor
    """`(2, pairs)`, the labels that exclude each other, in both orders."""
    dependent: Tensor
    """`(labels,)` bool, the labels that need the prerequisite."""
    learnt: Tensor
    """`(labels,)` bool, false for the labels that follow from the BPM or the key."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        vocabulary.check_rules()
        self.categories, self.spans = vocabulary.categories, vocabulary.spans
        self.prerequisite = None if vocabulary.prerequisite is None else vocabulary.place(vocabulary.prerequisite)
        self.has_pairs = bool(vocabulary.implies or vocabulary.excludes)
        self.has_facts = any(category.follows for category in self.categories)
        learnt = [not category.follows for category in self.categories for _ in category.labels]
        self.register_buffer("implies", _pairs(vocabulary.implied), persistent=False)
        self.register_buffer("excludes", _pairs(vocabulary.excluded), persistent=False)
        self.register_buffer("dependent", torch.tensor(vocabulary.dependent, dtype=torch.bool), persistent=False)
        self.register_buffer("learnt", torch.tensor(learnt, dtype=torch.bool), persistent=False)

    def complete(self, evidence: Evidence | None) -> Evidence | None:
        """Add the labels that the rules settle. What is given stays as it is, even where it breaks a rule."""
        if evidence is None or (self.prerequisite is None and not self.has_pairs):
            return evidence
        present, known = evidence.present & evidence.known, evidence.known
        if self.prerequisite is not None:
            needed = (present & self.dependent & self.learnt).any(1, keepdim=True)
            is_prerequisite = torch.arange(present.shape[1], device=present.device) == self.prerequisite
            present = present | (needed & is_prerequisite & ~known)
        return self.propagate(present, known)

    def propagate(self, present: Tensor, known: Tensor) -> Evidence:
        """Mark what the present labels imply or exclude, and the labels that imply an absent one."""
        present = present | (_reached(present, self.implies) & ~known)
        absent = _reached(known & ~present, self.implies.flip(0)) | _reached(present, self.excludes)
        return Evidence(present, known | present | absent)

    def broken(self, chosen: Tensor) -> Tensor:
        """Return the labels, `(batch, labels)` bool, that are implied and missing, or excluded and chosen."""
        return (_reached(chosen, self.implies) & ~chosen) | (_reached(chosen, self.excludes) & chosen)

    def probabilities(self, log_odds: Tensor, evidence: Evidence | None = None) -> Tensor:
        """Lower log-odds, `(batch, labels)`, as far as the rules demand, and make those of known labels certain.

        Labels that exclude each other are scaled until their probabilities add up to 1 at most. No label stays likelier
        than one that it implies. Those that need the prerequisite are multiplied by its probability.
        """
        evidence = self.complete(evidence)
        log_odds = _settled(log_odds, evidence)
        if self.excludes.numel():
            rival = _largest(log_odds, self.excludes, torch.full_like(log_odds, -CERTAIN))
            log_odds = _settled(log_odds.minimum(softplus(-rival) - softplus(-log_odds)), evidence)
        if self.implies.numel():
            log_odds = -_largest(-log_odds, self.implies.flip(0), -log_odds)
        if self.prerequisite is not None:
            gate = log_odds[:, self.prerequisite, None]
            # The odds of p g are g / ((1 - p) / p + (1 - g)).
            first, second = -log_odds, -softplus(gate)
            product = -softplus(-gate) - first.maximum(second) - softplus(-(first - second).abs())
            log_odds = torch.where(self.dependent, product.minimum(gate), log_odds)
        return _settled(log_odds, evidence)

    def separate(self, coupling: Tensor | None) -> Tensor | None:
        """Cut the couplings of the prerequisite's category to the others, and those of labels that are not learnt."""
        if coupling is None or (self.prerequisite is None and not self.has_facts):
            return coupling
        return coupling * ((self.dependent[:, None] == self.dependent) & self.learnt[:, None] & self.learnt)

    def relevance(self, targets: Tensor, known: Tensor) -> Tensor:
        """Return how much each label counts in a loss: not at all if it is not learnt or lacks its prerequisite."""
        if self.prerequisite is None:
            return self.learnt.to(targets.dtype)
        met = torch.where(known, targets, 1)[:, self.prerequisite, None]
        return torch.where(self.dependent, met, 1) * self.learnt

    def applies(self, chosen: Tensor) -> Tensor:
        """Return for each song, `(batch,)` bool, whether its chosen labels meet the prerequisite, if there is one."""
        return chosen.new_ones(chosen.shape[0]) if self.prerequisite is None else chosen[:, self.prerequisite]

    def follow(
        self, scores: Tensor, chosen: Tensor, bpm: Tensor, key: Tensor, shares: Mapping[str, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return probabilities and chosen labels with the categories that follow from the BPM and key filled in.

        `bpm` is `(batch,)` and 0 where a song has none. `key` is `(batch,)`, from 0 to 23, and -1 where it has none.
        `shares` may hold, under `bpm` and `key`, each word's probability, `(batch, words)`; otherwise it is certain.
        """
        if not self.has_facts:
            return scores, chosen
        score_parts, chosen_parts = [scores[:, span] for span in self.spans], [chosen[:, span] for span in self.spans]
        gate = 1.0 if self.prerequisite is None else scores[:, self.prerequisite, None]
        for number, category in enumerate(self.categories):
            if category.follows:
                fact, exists, bounds = (
                    (bpm, bpm > 0, category.bounds) if category.follows == "bpm" else (key, key >= 0, (MINOR,))
                )
                word = (fact[:, None] >= torch.tensor(bounds, device=fact.device)).sum(1, keepdim=True)
                hit = (word == torch.arange(len(category.labels), device=fact.device)) & exists[:, None]
                score_parts[number] = gate * (shares or {}).get(category.follows, hit.to(scores)) * exists[:, None]
                chosen_parts[number] = hit & self.applies(chosen)[:, None]
        return torch.cat(score_parts, 1), torch.cat(chosen_parts, 1)


def _pairs(related: Sequence[frozenset[int]]) -> Tensor:
    pairs = [(place, other) for place, others in enumerate(related) for other in sorted(others)]
    return torch.tensor(pairs, dtype=torch.long).view(-1, 2).T.contiguous()


def _largest(values: Tensor, pairs: Tensor, floor: Tensor) -> Tensor:
    """Return for each label the largest of `floor` and of the values of the labels that stand above it in `pairs`."""
    sent = values.index_select(1, pairs[0])
    return floor.scatter_reduce(1, pairs[1].expand(values.shape[0], -1), sent, "amax")


def _reached(labels: Tensor, pairs: Tensor) -> Tensor:
    """Return the labels, `(batch, labels)` bool, that stand below one of the given ones in `pairs`."""
    if not pairs.shape[1]:
        return torch.zeros_like(labels)
    marks = labels.float()
    return _largest(marks, pairs, torch.zeros_like(marks)) > 0


def _settled(log_odds: Tensor, evidence: Evidence | None) -> Tensor:
    if evidence is None:
        return log_odds
    return torch.where(evidence.known, torch.where(evidence.present, CERTAIN, -CERTAIN), log_odds)
