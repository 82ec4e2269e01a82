"""The potentials of a pairwise CRF, linear in a song's vector (Duan et al. 2008, Eq. 8 to 11)."""

import torch
from torch import Tensor, nn

from collannot_torch.inference import Potentials


def couple(strengths: Tensor, edges: Tensor, labels: int) -> Tensor:
    """Symmetric matrices `(..., labels, labels)` from `strengths` `(..., edges)` at the pairs `edges` `(edges, 2)`."""
    flat = strengths.new_zeros(*strengths.shape[:-1], labels * labels)
    upper = flat.index_add(-1, edges[:, 0] * labels + edges[:, 1], strengths).unflatten(-1, (labels, labels))
    return upper + upper.mT


class Readout(nn.Module):
    weight: Tensor
    """`(dims, labels)`, Eq. 9."""
    bias: Tensor
    edges: Tensor
    """`(edges, 2)`, the coupled pairs of labels."""
    edge_bias: Tensor
    """`(edges,)`, Eq. 11."""
    edge_weight: Tensor
    """`(dims, edges)`, Eq. 10; empty where couplings do not depend on the song."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("weight", "bias", "edges", "edge_bias", "edge_weight"):
            self.register_buffer(name, torch.empty(0))

    def forward(self, vectors: Tensor) -> Potentials:
        unary = vectors @ self.weight + self.bias
        if not len(self.edges):
            return Potentials(unary)
        strengths = vectors @ self.edge_weight + self.edge_bias if self.edge_weight.numel() else self.edge_bias
        return Potentials(unary, couple(strengths, self.edges, len(self.bias)))
