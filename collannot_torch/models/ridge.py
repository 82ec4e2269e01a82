"""Kernel ridge regression from blocks of song statistics to a score per label."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from collannot_torch.models.projection import Standardise

SHARPNESS = 0.35
"""Of the Gaussian kernel, per mean squared difference of standardised values."""


def squared_distances(queries: Tensor, references: Tensor) -> Tensor:
    """`(queries, references)`."""
    norms = queries.square().sum(1, keepdim=True) + references.square().sum(1)
    return norms.addmm_(queries, references.T, alpha=-2).clamp_(min=0)


class KernelRidge(nn.Module):
    """`score[label] = intercept[label] + Σ_block mix[block, label] Σ_m kernel_block(song, m) dual[m, label]`."""

    landmarks: Tensor
    """`(landmarks, dims)`: standardised training songs, their blocks side by side, in half precision.
    With a linear kernel, they are summed into one for each label."""
    dual: Tensor
    mix: Tensor
    intercept: Tensor

    def __init__(self, linear: bool = False) -> None:
        super().__init__()
        self.linear = linear
        self.standardise = Standardise()
        for name in ("landmarks", "dual", "mix", "intercept"):
            self.register_buffer(name, torch.empty(0))

    def forward(self, blocks: Sequence[Tensor]) -> Tensor:
        """`(batch, labels)`, on the scale of probabilities but not confined to it."""
        widths = [block.shape[1] for block in blocks]
        songs = self.standardise(torch.cat(list(blocks), 1))
        scores = self.intercept
        for kernel, mix in zip(self.kernels(songs, self.landmarks, widths), self.mix, strict=True):
            scores = scores + kernel @ self.dual * mix
        return scores

    def kernels(self, queries: Tensor, references: Tensor, widths: list[int]) -> Iterator[Tensor]:
        """The similarities `(queries, references)` of standardised songs, one block of columns after another."""
        for query, stored in zip(queries.split(widths, 1), references.split(widths, 1), strict=True):
            reference, scale = stored.to(query.dtype), SHARPNESS / query.shape[1]
            yield scale * query @ reference.T if self.linear else (-scale * squared_distances(query, reference)).exp()
