"""A conditional random field over the labels, as a layer for any network's logits."""

import torch
from torch import Tensor, nn

from collannot_torch.inference.mean_field import ITERATIONS, MeanField
from collannot_torch.inference.potentials import Evidence, Potentials, pair_mask
from collannot_torch.labels.vocabulary import Vocabulary


class CRF(nn.Module):
    """Duan et al. 2008, Eq. 8 with the feature-independent edges of Eq. 11, under the vocabulary's counts.

    `pairs`, `(labels, labels)` bool, names the edges; without it every pair has one. Couplings start at zero.
    """

    edges: Tensor

    def __init__(self, vocabulary: Vocabulary, pairs: Tensor | None = None, iterations: int = ITERATIONS) -> None:
        super().__init__()
        labels = len(vocabulary)
        self.mean_field = MeanField(vocabulary, iterations)
        self.coupling = nn.Parameter(torch.zeros(labels, labels))
        self.register_buffer("edges", pair_mask(torch.ones(labels, labels) if pairs is None else pairs, labels))

    def potentials(self, logits: Tensor) -> Potentials:
        """What a `Decoder` takes. Gradients through it are symmetric and zero off the edges, so `coupling` stays so."""
        return Potentials(logits, (self.coupling + self.coupling.T) / 2 * self.edges)

    def forward(self, logits: Tensor, evidence: Evidence | None = None) -> Tensor:
        """Each label's marginal log-odds, `(batch, labels)` like `logits`."""
        return self.mean_field(self.potentials(logits), evidence)

    def loss(
        self,
        logits: Tensor,
        present: Tensor,
        known: Tensor | None = None,
        given: Tensor | None = None,
        *,
        weights: Tensor | None = None,
        likelihood: bool = False,
    ) -> Tensor:
        """Return the mean of `MeanField.loss` for each known label. `present` is bool, or soft labels from 0 to 1."""
        potentials = self.potentials(logits)
        return self.mean_field.loss(potentials, present, known, given, weights=weights, likelihood=likelihood).mean()
