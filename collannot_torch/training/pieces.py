"""Songs cut into pieces of nearly one length, so that EM's matrix products are full and of a steady size."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset

from collannot_torch.extraction import SongStore
from collannot_torch.streams import Song, collate
from collannot_torch.training.run import Run

PIECE_STEPS = 256

PRODUCT_VALUES = {"cpu": 400_000, "cuda": 100_000_000}
"""What fits a CPU's cache, or keeps a GPU busy."""

PRODUCTS_PER_BATCH = {"cpu": 64, "cuda": 1}
"""Enough work for Lightning's own cost per batch not to matter."""


class PieceStore:
    """All songs' steps, kept on disk."""

    def __init__(self, songs: Iterable[Tensor]) -> None:
        """Each song is `(steps, dims)`."""
        self.owners: list[int] = []
        self.lengths: list[int] = []
        self.pieces = SongStore(self._cut(songs))
        self.dims = self.pieces[0]["points"].shape[1]

    def sample(self, count: int) -> Tensor:
        """Up to `count` different steps, `(count, dims)`, spread evenly over the pieces."""
        chosen = torch.randperm(len(self.pieces))[:count].sort().values.tolist()
        each = count // len(chosen)
        return torch.cat([self.pieces[piece]["points"][torch.randperm(self.lengths[piece])[:each]] for piece in chosen])

    def _cut(self, songs: Iterable[Tensor]) -> Iterator[Song]:
        for song, points in enumerate(songs):
            for piece in points.tensor_split(-(-len(points) // PIECE_STEPS)):
                self.owners.append(song)
                self.lengths.append(len(piece))
                yield {"points": piece}


class Product(NamedTuple):
    """Pieces that are evaluated in one batched matrix product."""

    points: Tensor
    """`(pieces, steps, dims)`."""
    weights: Tensor
    """`(pieces, steps)`, zero for padding."""
    songs: Tensor
    """`(pieces,)`."""


class PieceBatches(Dataset[list[Product]]):
    """One process's share of the pieces. No piece comes twice, and every process gets the same number of batches."""

    def __init__(self, store: PieceStore, components: int, terms: int, run: Run) -> None:
        """A step is expanded to `terms` monomials and meets `components` Gaussians."""
        self.store = store
        order = sorted(range(len(store.lengths)), key=store.lengths.__getitem__, reverse=True)
        products, start = [], 0
        while start < len(order):
            steps = store.lengths[order[start]]
            values = steps * (components + terms) + 2 * components * terms
            products.append(order[start : start + max(1, PRODUCT_VALUES[run.device.type] // values)])
            start += len(products[-1])
        count = -(-len(products) // (PRODUCTS_PER_BATCH[run.device.type] * run.processes))
        own = products[run.rank :: run.processes]
        self.batches = [own[batch::count] for batch in range(count)]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> list[Product]:
        return [self._pad(pieces) for pieces in self.batches[index]]

    def _pad(self, pieces: list[int]) -> Product:
        points = collate([self.store.pieces[piece] for piece in pieces])["points"]
        return Product(points.values, points.mask.float(), torch.tensor([self.store.owners[piece] for piece in pieces]))
