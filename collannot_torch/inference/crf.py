"""A conditional random field over the labels, as a layer for any network's logits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from collannot_torch.inference.mean_field import ITERATIONS, MeanField
from collannot_torch.inference.potentials import Evidence, Potentials, pair_mask
from collannot_torch.vocabulary import Vocabulary


class CRF(nn.Module):
    """Duan et al. 2008, Eq. 8 with the feature-independent edges of Eq. 11, under the vocabulary's counts.

    `pairs`, `(labels, labels)` bool, names the edges; without it every pair has one. Couplings start at zero.
    """

    edges: Tensor

    def __init__(self, vocabulary: Vocabulary, pairs: Tensor | None = None, iterations: int = ITERATIONS) -> None:
        super().__init__()
        labels = len(vocabulary)
        self.mean_field = MeanField(vocabulary, iterations)
        self.weight = nn.Parameter(torch.zeros(labels, labels))
        self.register_buffer("edges", pair_mask(torch.ones(labels, labels) if pairs is None else pairs, labels).triu())

    @property
    def coupling(self) -> Tensor:
        """`(labels, labels)`, symmetric, and zero off the edges. It is learnt through `weight`'s upper triangle."""
        upper = self.weight * self.edges
        return upper + upper.T

    def potentials(self, logits: Tensor) -> Potentials:
        """What a `Decoder` takes."""
        return Potentials(logits, self.coupling)

    def forward(self, logits: Tensor, evidence: Evidence | None = None) -> Tensor:
        """Each label's log-odds given the others, `(batch, labels)` like `logits`."""
        return self.mean_field(self.potentials(logits), evidence)

    def loss(self, logits: Tensor, present: Tensor, known: Tensor | None = None) -> Tensor:
        """The marginals' cross-entropy in nats, averaged over the known labels. All are `(batch, labels)`."""
        log_odds = self(logits)
        known = torch.ones_like(log_odds, dtype=torch.bool) if known is None else known.bool()
        targets = torch.where(known, present, 0).to(log_odds.dtype)
        losses = binary_cross_entropy_with_logits(log_odds, targets, reduction="none")
        return (losses * known).sum() / known.sum().clamp(min=1)
