"""The musicnn network (Pons and Serra 2019), from log-mel patches to tags."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from collannot_torch.features.backbones.musicnn.layers import (
    Activation,
    TemporalFilters,
    TimbralFilters,
    TimeConvolution,
)

TIMBRAL_BANDS = (38, 67)
TEMPORAL_FRAMES = (128, 64, 32)
MIDDLE_LAYERS = 3
MIDDLE_WIDTH = 64
EMBEDDING_WIDTH = 200
TAG_COUNT = 50


class Outputs(NamedTuple):
    pooled: Tensor
    """`(batch, 2 * channels)`: each convolution's maxima over time, then their means."""
    embedding: Tensor
    """`(batch, 200)`, the penultimate layer."""
    tags: Tensor
    """`(batch, 50)` logits."""


class Musicnn(nn.Module):
    """Maps log-mel patches `(batch, frames, 96)` to `Outputs`. The pretrained networks saw patches of 187 frames.

    Batch norms are learnable scales and shifts, so the network computes the same in training and evaluation, and no
    patch depends on its batch. `filters` counts the filters of the two timbral and the three temporal shapes.
    """

    def __init__(self, filters: Sequence[int]) -> None:
        super().__init__()
        self.input_scale = nn.Parameter(torch.ones(1))
        self.input_shift = nn.Parameter(torch.zeros(1))
        timbral = map(TimbralFilters, filters[:2], TIMBRAL_BANDS)
        temporal = map(TemporalFilters, filters[2:], TEMPORAL_FRAMES)
        self.front = nn.ModuleList([*timbral, *temporal])
        inputs = [sum(filters) + 1] + [MIDDLE_WIDTH] * (MIDDLE_LAYERS - 1)
        self.middle = nn.ModuleList(TimeConvolution(width, MIDDLE_WIDTH) for width in inputs)
        self.dense = nn.Linear(2 * (sum(filters) + MIDDLE_LAYERS * MIDDLE_WIDTH), EMBEDDING_WIDTH, bias=False)
        self.activation = Activation(EMBEDDING_WIDTH)
        self.output = nn.Linear(EMBEDDING_WIDTH, TAG_COUNT)

    def forward(self, patches: Tensor) -> Outputs:
        patches = patches * self.input_scale + self.input_shift
        front = torch.cat([filters(patches) for filters in self.front], 2)
        first, *residual = self.middle
        # A channel of ones stands for all constant filters. Unlike a bias, it meets the zero padding at both ends.
        layers = [front, first(F.pad(front, (0, 1), value=1.0))]
        for convolution in residual:
            layers.append(layers[-1] + convolution(layers[-1]))
        channels = torch.cat(layers, 2)
        pooled = torch.cat([channels.amax(1), channels.mean(1)], 1)
        embedding = self.activation(self.dense(pooled))
        return Outputs(pooled, embedding, self.output(embedding))
