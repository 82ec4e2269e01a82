"""From a model's opinion to probabilities and chosen labels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.inference import Decoder, Evidence, MeanField, Potentials
from collannot_torch.models.header import Header
from collannot_torch.models.opinion import Opinion


class Prediction(NamedTuple):
    scores: Tensor
    """`(songs, labels)`, probabilities."""
    chosen: Tensor
    """`(songs, labels)` bool."""


class Decision(nn.Module):
    """Chooses by MAP, or for the best expected F. Either way the decoder keeps the counts and avoids conflicts."""

    base_rates: Tensor
    """`(labels,)`, among the training songs."""
    thresholds: Tensor
    stakes: Tensor
    """Choosing a label is expected to raise F by `stake × (probability − threshold)`."""

    def __init__(self, header: Header) -> None:
        super().__init__()
        labels = len(header.vocabulary)
        conflicts = torch.zeros(labels, labels, dtype=torch.bool)
        conflicts[tuple(torch.tensor(header.conflicts, dtype=torch.long).reshape(-1, 2).T)] = True
        self.by_map = header.config.decision == "map"
        # Sordo's scores are the affinities of his Eq. 1 as they stand.
        self.mean_field = None if header.config.model == "knn" else MeanField(header.vocabulary)
        self.decoder = Decoder(header.vocabulary, conflicts if header.conflicts else None)
        for name in ("base_rates", "thresholds", "stakes"):
            self.register_buffer(name, torch.empty(0))

    def forward(self, opinion: Opinion, evidence: Evidence | None = None) -> Prediction:
        scores = self.probabilities(opinion.belief, evidence)
        chosen = self.decoder(opinion.ballot, evidence) if self.by_map else self.for_expected_f(scores, evidence)
        return Prediction(scores, chosen)

    def for_expected_f(self, scores: Tensor, evidence: Evidence | None = None) -> Tensor:
        return self.decoder(Potentials(self.stakes * (scores - self.thresholds)), evidence)

    def probabilities(self, belief: Potentials, evidence: Evidence | None = None) -> Tensor:
        scores = (belief.unary if self.mean_field is None else self.mean_field(belief, evidence)).sigmoid()
        return scores if evidence is None else torch.where(evidence.known, evidence.present, scores)
