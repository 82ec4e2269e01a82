"""Fitted affine maps: standardisation and PCA."""

import torch
from torch import Tensor, nn

OUTLIER = 4.0
"""In standard deviations."""


class Standardise(nn.Module):
    """Centres and scales each column, and clips what is far from any training song."""

    mean: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("scale", torch.empty(0))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * self.scale).clamp(-OUTLIER, OUTLIER)


class Projection(nn.Module):
    """`(..., dims)` to `(..., components)`. The basis includes each column's scale, and is zero for dropped ones."""

    mean: Tensor
    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("basis", torch.empty(0))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) @ self.basis
