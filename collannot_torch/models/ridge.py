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


def kernels(queries: Sequence[Tensor], references: Sequence[Tensor]) -> Iterator[Tensor]:
    """Each block's similarities, `(queries, references)`."""
    for query, reference in zip(queries, references, strict=True):
        yield squared_distances(query, reference.to(query.dtype)).mul_(-SHARPNESS / query.shape[1]).exp_()


class KernelRidge(nn.Module):
    """`score[label] = intercept[label] + Σ_block mix[block, label] Σ_m kernel_block(song, m) dual[m, label]`."""

    landmarks: Tensor
    """`(landmarks, dims)`: standardised training songs, their blocks side by side, in half precision."""
    dual: Tensor
    mix: Tensor
    intercept: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardise()
        for name in ("landmarks", "dual", "mix", "intercept"):
            self.register_buffer(name, torch.empty(0))

    def forward(self, blocks: Sequence[Tensor]) -> Tensor:
        """`(batch, labels)`, on the scale of probabilities but not confined to it."""
        widths = [block.shape[1] for block in blocks]
        songs = self.standardise(torch.cat(list(blocks), 1))
        scores = self.intercept
        for kernel, mix in zip(kernels(songs.split(widths, 1), self.landmarks.split(widths, 1)), self.mix, strict=True):
            scores = scores + kernel @ self.dual * mix
        return scores
