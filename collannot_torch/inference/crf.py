"""A conditional random field over the labels, as a layer for any network's logits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from collannot_torch.errors import CollannotError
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

    def loss(self, logits: Tensor, present: Tensor, known: Tensor | None = None, given: Tensor | None = None) -> Tensor:
        """The marginals' cross-entropy in nats, averaged over the `known` labels. All are `(batch, labels)`.

        Known labels that are `given` serve as evidence and are not scored, which teaches the couplings to use them.
        """
        if any(mask is not None and mask.shape != logits.shape for mask in (present, known, given)):
            raise CollannotError(f"expected labels of shape {tuple(logits.shape)}, like the logits")
        known = torch.ones_like(logits, dtype=torch.bool) if known is None else known.bool()
        evidence = None if given is None else Evidence(present.bool(), given.bool() & known)
        scored = known if evidence is None else known & ~evidence.known
        log_odds = self(logits, evidence)
        targets = torch.where(scored, present, 0).to(log_odds.dtype)
        losses = binary_cross_entropy_with_logits(log_odds, targets, reduction="none")
        return (losses * scored).sum() / scored.sum().clamp(min=1)
