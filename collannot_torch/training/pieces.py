"""Songs cut into pieces of nearly one length, so that EM's matrix products are full and of a steady size."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset

from collannot_torch.extraction import SongStore
from collannot_torch.features.streams import Song, collate
from collannot_torch.training.run import Run

PIECE_STEPS = 128

PRODUCT_VALUES = {"cpu": 400_000, "cuda": 100_000_000}
"""What fits a CPU's cache, or keeps a GPU busy."""

PRODUCTS_PER_BATCH = {"cpu": 64, "cuda": 1}
"""Enough work for Lightning's own cost per batch not to matter."""


class PieceStore:
    """All songs' steps, kept on disk. A piece is every n-th step of a song, and so a fair sample of it."""

    def __init__(self, songs: Iterable[Tensor]) -> None:
        """Each song is `(steps, dims)`."""
        self.owners: list[int] = []
        self.lengths: list[int] = []
        self.firsts: dict[int, int] = {}
        """Each song's first piece, and the song's length."""
        self.pieces = SongStore(self._cut(songs))
        self.dims = self.pieces[0]["points"].shape[1]

    def sample(self, count: int) -> Tensor:
        """Up to `count` different steps, `(count, dims)`, spread evenly over the pieces."""
        chosen = torch.randperm(len(self.pieces))[:count].sort().values.tolist()
        each = count // len(chosen)
        return torch.cat([self.pieces[piece]["points"][torch.randperm(self.lengths[piece])[:each]] for piece in chosen])

    def _cut(self, songs: Iterable[Tensor]) -> Iterator[Song]:
        for song, points in enumerate(songs):
            self.firsts[len(self.owners)] = len(points)
            count = -(-len(points) // PIECE_STEPS)
            for piece in (points[start::count].contiguous() for start in range(count)):
                self.owners.append(song)
                self.lengths.append(len(piece))
                yield {"points": piece}


class Product(NamedTuple):
    """Pieces that are evaluated in one batched matrix product."""

    points: Tensor
    """`(pieces, steps, dims)`."""
    weights: Tensor
    """`(pieces, steps)`: how many steps each stands for, which is zero for padding."""
    songs: Tensor
    """`(pieces,)`."""


class PieceBatches(Dataset[list[Product]]):
    """One process's share of the pieces. No piece comes twice, and every process gets the same number of batches."""

    def __init__(self, store: PieceStore, components: int, terms: int, run: Run, sketching: Callable[[], bool]) -> None:
        """A step is expanded to `terms` monomials and meets `components` Gaussians.

        While `sketching`, a song's first piece stands for all of it.
        """
        self.store, self.sketching = store, sketching

        def products(pieces: Iterable[int]) -> list[list[int]]:
            order, groups, start = sorted(pieces, key=store.lengths.__getitem__, reverse=True), [], 0
            while start < len(order):
                values = store.lengths[order[start]] * (components + terms) + 2 * components * terms
                groups.append(order[start : start + max(1, PRODUCT_VALUES[run.device.type] // values)])
                start += len(groups[-1])
            return groups

        whole, sketch = products(range(len(store.lengths))), products(store.firsts)
        self.count = -(-len(whole) // (PRODUCTS_PER_BATCH[run.device.type] * run.processes))
        self.whole, self.sketch = whole[run.rank :: run.processes], sketch[run.rank :: run.processes]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> list[Product]:
        products = self.sketch if self.sketching() else self.whole
        return [self._pad(pieces) for pieces in products[range(self.count)[index] :: self.count]]

    def _pad(self, pieces: list[int]) -> Product:
        points = collate([self.store.pieces[piece] for piece in pieces])["points"]
        weights = points.mask.float()
        if self.sketching():
            weights *= (torch.tensor([self.store.firsts[piece] for piece in pieces]) / points.lengths)[:, None]
        return Product(points.values, weights, torch.tensor([self.store.owners[piece] for piece in pieces]))
