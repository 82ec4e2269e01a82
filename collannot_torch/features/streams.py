"""How features travel: each song is a few named streams, and each stream a sequence of vectors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

BATCH_VALUES = 1_000_000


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

    @property
    def is_unpadded(self) -> bool:
        """Whether no step is padding. Where it would take time to find out, the answer is no."""
        return runs_on_cpu(self.lengths) and set(self.lengths.tolist()) == {self.values.shape[1]}

    def mean(self) -> Tensor:
        """`(batch, dims)`, over each song's own steps."""
        if self.is_unpadded:
            return self.values.mean(1)
        weights = self.mask.to(self.values.dtype) / self.lengths[:, None]
        return (weights[:, None] @ self.values)[:, 0]


Song = dict[str, Tensor]
"""One song's streams, each `(steps, dims)`."""

Streams = dict[str, Steps]
"""A batch of songs' streams."""


def runs_on_cpu(values: Tensor) -> bool:
    """Whether work may be cut to fit a cache, or spared after a look at some lengths.

    A GPU would have to wait for that look, and a traced program would keep the answer for all later inputs.
    """
    return values.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def collate(songs: Sequence[Song], device: torch.device | None = None) -> Streams:
    """Pad songs into a float32 batch."""
    return {
        name: Steps(
            pad_sequence([song[name] for song in songs], batch_first=True).to(device, torch.float32),
            torch.tensor([len(song[name]) for song in songs], device=device),
        )
        for name in songs[0]
    }


class Stacked(Sequence[Song]):
    """Songs of one step, held as one `(songs, dims)` tensor for each stream. A batch of them costs one indexing."""

    def __init__(self, streams: Mapping[str, Tensor | np.ndarray]) -> None:
        self.streams = {name: torch.as_tensor(values) for name, values in streams.items()}

    def __len__(self) -> int:
        return len(next(iter(self.streams.values())))

    def __getitem__(self, row: int) -> Song:  # type: ignore[override]
        return {name: values[row][None] for name, values in self.streams.items()}

    def batch(self, rows: Tensor | slice, device: torch.device | None = None) -> Streams:
        return {name: Steps.single(values[rows].to(device, torch.float32)) for name, values in self.streams.items()}


def separate(streams: Streams) -> list[Song]:
    """The songs of a batch on the CPU, without their padding."""
    columns = [
        [values[:length].clone() for values, length in zip(steps.values.cpu(), steps.lengths.tolist(), strict=True)]
        for steps in streams.values()
    ]
    return [dict(zip(streams, song, strict=True)) for song in zip(*columns, strict=True)]


def side_by_side(streams: Streams) -> Steps:
    """All streams as one. Those with fewer steps are stretched to the longest."""
    if len(streams) == 1:
        return next(iter(streams.values()))
    lengths = torch.stack([steps.lengths for steps in streams.values()]).amax(0)
    places = torch.arange(max(steps.values.shape[1] for steps in streams.values()), device=lengths.device)
    stretched = []
    for values, own in streams.values():
        source = (places * own[:, None] // lengths[:, None]).clamp(max=values.shape[1] - 1)
        stretched.append(values.gather(1, source[..., None].expand(-1, -1, values.shape[2])))
    return Steps(torch.cat(stretched, 2), lengths)


def in_batches[Item](items: Iterable[Item], song_of: Callable[[Item], Song], most: int = 256) -> Iterator[list[Item]]:
    """Runs of consecutive items, each small enough to pad into one batch."""
    batch: list[Item] = []
    largest = 0
    for item in items:
        size = sum(values.numel() for values in song_of(item).values())
        if len(batch) == most or (batch and max(largest, size) * (len(batch) + 1) > BATCH_VALUES):
            yield batch
            batch, largest = [], 0
        batch.append(item)
        largest = max(largest, size)
    if batch:
        yield batch
