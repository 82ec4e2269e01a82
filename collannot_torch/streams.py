"""How features travel: each song is a few named streams, and each stream a sequence of vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class Steps(NamedTuple):
    """One stream of a batch. A vector that describes a whole song is a stream of one step."""

    values: Tensor
    """`(batch, steps, dims)`. What lies past a song's length is finite and means nothing."""
    lengths: Tensor
    """`(batch,)`, each at least 1."""

    @classmethod
    def single(cls, vectors: Tensor) -> "Steps":
        """One step per song, from `(batch, dims)`."""
        return cls(vectors[:, None], torch.ones(vectors.shape[0], dtype=torch.long, device=vectors.device))

    @property
    def mask(self) -> Tensor:
        """`(batch, steps)`, true where a step is not padding."""
        return torch.arange(self.values.shape[1], device=self.values.device) < self.lengths[:, None]

    def mean(self) -> Tensor:
        """`(batch, dims)`, over each song's own steps."""
        weights = self.mask.to(self.values.dtype) / self.lengths[:, None]
        return (weights[:, None] @ self.values)[:, 0]


Song = dict[str, Tensor]
"""One song's streams, each `(steps, dims)`."""

Streams = dict[str, Steps]
"""A batch of songs' streams."""


def collate(songs: Sequence[Song], device: torch.device | None = None) -> Streams:
    """Pad songs into a float32 batch."""
    return {
        name: Steps(
            pad_sequence([song[name] for song in songs], batch_first=True).to(device, torch.float32),
            torch.tensor([len(song[name]) for song in songs], device=device),
        )
        for name in songs[0]
    }


def separate(streams: Streams) -> list[Song]:
    """The songs of a batch on the CPU, without their padding."""
    columns = [
        [values[:length].clone() for values, length in zip(steps.values.cpu(), steps.lengths.tolist(), strict=True)]
        for steps in streams.values()
    ]
    return [dict(zip(streams, song, strict=True)) for song in zip(*columns, strict=True)]
