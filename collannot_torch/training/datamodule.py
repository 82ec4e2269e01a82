"""A corpus as batches for Lightning, divided into training and validation songs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from collannot_torch.config import Config, Statistic
from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Song, Stacked, Streams, collate
from collannot_torch.features.versions import versions_of
from collannot_torch.labels import group_folds
from collannot_torch.models.header import Header
from collannot_torch.models.layers import VectorModel
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Corpus
from collannot_torch.training.thresholds import find_conflicts

FEWEST_SONGS = 2
MOST_HELD_OUT = 2000
WATCHED_SONGS = 200
"""Where no song is held out, this many training songs are scored after each epoch."""

VECTORS = "cross_fitted_vectors"
"""The only stream of cross-fitted data."""

Transform = Callable[[Song, np.random.Generator], Song]


class Batch(NamedTuple):
    streams: Streams
    rows: Tensor
    """Each song's row in the training or validation corpus, `(batch,)`."""
    targets: Tensor
    """Each label's target from 0 to 1, `(batch, labels)`."""
    known: Tensor
    given: Tensor | None
    """The labels that are revealed as evidence, and not scored."""
    values: Tensor
    """The continuous targets, `(batch, values)`, which are NaN where they are unknown."""
    weights: Tensor
    """How much each song counts, `(batch,)`. It is zero for one that only fills up a process's share."""
    share: float
    """The number of songs in this step, over all processes, divided by the number of processes."""


class SongDataModule(LightningDataModule):
    """The table's `train` songs, and its `valid` songs for validation. `test` songs are never seen.

    Without `valid` songs, `valid_share` of the artists is held out. If that is zero too, a sample of the training songs
    is scored, which shows progress but not overfitting. `reveal` is the share of categories that training batches give
    away as evidence. `transform` changes each training song, with random numbers that follow from seed, epoch and row.

    A batch holds `batch_size` songs over all processes, so that neither more processes nor resuming change it.
    """

    def __init__(
        self,
        corpus: Corpus,
        *,
        batch_size: int = 64,
        valid_share: float = 0.0,
        reveal: float = 0.0,
        num_workers: int = 0,
        seed: int = 0,
        transform: Transform | None = None,
    ) -> None:
        super().__init__()
        self.batch_size, self.reveal, self.num_workers = batch_size, reveal, num_workers
        self.seed, self.transform = seed, transform
        table = corpus.table
        splits = np.full(len(table), "train") if table.splits is None else table.splits
        taught = np.flatnonzero((splits == "train") & table.labelled)
        if len(taught) < FEWEST_SONGS:
            which = "" if table.splits is None else " whose split is `train`"
            raise CollannotError(f"training needs at least {FEWEST_SONGS} labelled songs{which}")
        train, valid = splits == "train", (splits == "valid") & table.labelled
        if valid_share and not valid.any():
            count = max(2, round(1 / valid_share), len(taught) // MOST_HELD_OUT)
            folds = group_folds(corpus.subset(taught).inner_groups(), count, seed)
            valid[taught[folds == folds.max()]] = True  # The largest groups are in the first fold.
            train &= ~valid
        self.holds_out = bool(valid.any())
        """Whether the validation songs are kept out of training."""
        self.corpus, self.train = corpus, corpus if train.all() else corpus.subset(train)
        self.valid = corpus.subset(valid) if self.holds_out else _sample(self.train, seed)
        self.original = self
        """The module with the songs' own features, from which this one was made by `cross_fitted`."""

    @property
    def is_cross_fitted(self) -> bool:
        return VECTORS in self.train.songs[0]

    def header(self, config: Config, **sizes: int) -> Header:
        """The header of a model that is trained on these songs under `config`."""
        settings, table = self.train.settings, self.train.table
        config = replace(config, features=settings or config.features, start="")
        if not config.kernel.statistics:
            means_only = settings is not None and "duan" not in settings.sets
            statistics: tuple[Statistic, ...] = ("mean",) if means_only else get_args(Statistic)
            config = replace(config, kernel=replace(config.kernel, statistics=statistics))
        conflicts = find_conflicts(table) if config.decision == "expected-f" else ()
        versions = {} if settings is None else self.train.versions or versions_of(settings)
        layout = self.train.layout(config)
        return Header(config, table.vocabulary, layout, settings is not None, conflicts, sizes, versions)

    def changed(self, **options: Any) -> "SongDataModule":
        """A module of the same songs with other options, such as `batch_size` or `valid_share`."""
        names = ("batch_size", "reveal", "num_workers", "seed", "transform")
        return SongDataModule(self.corpus, **{name: getattr(self, name) for name in names} | options)

    def cross_fitted(self, tagger: Tagger, vectors: Tensor, rows: np.ndarray | None = None) -> "SongDataModule":
        """The same songs as one vector each, on which the second stage of the tagger's `VectorModel` is trained.

        `vectors` are those of the training songs, or of their `rows`, from a first stage that left each song out.
        """
        model, settings = tagger.model, tagger.header.config.crf
        assert isinstance(model, VectorModel)
        table = self.train.table if rows is None else self.train.table.subset(rows)
        train = Corpus(replace(table, splits=None), Stacked({VECTORS: vectors.cpu()}))
        data = SongDataModule(train, batch_size=settings.batch_size, reveal=settings.reveal, seed=self.seed)
        data.original, data.holds_out = self, self.holds_out
        if self.holds_out:
            encoded = map(model.encode, self.valid.batches(tagger.header.layout, tagger.device))
            data.valid = Corpus(self.valid.table, Stacked({VECTORS: torch.cat(list(encoded)).cpu()}))
        return data

    def train_dataloader(self) -> DataLoader[Batch]:
        trainer = self.trainer
        launch = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        songs = _Songs(self.train, self.transform, self.seed)
        return self._loader(songs, _Steps(songs, *launch, self.batch_size, self.seed, self.reveal))

    def val_dataloader(self) -> DataLoader[Batch]:
        """Every process scores all validation songs, so that they agree without waiting for each other."""
        songs = _Songs(self.valid, None, self.seed)
        return self._loader(songs, _Steps(songs, 1, 0, self.batch_size, None, 0.0))

    def _loader(self, songs: "_Songs", steps: "_Steps") -> DataLoader[Batch]:
        workers, pinned = self.num_workers, bool(self.trainer and self.trainer.strategy.root_device.type == "cuda")
        return DataLoader(
            songs, None, sampler=steps, num_workers=workers, pin_memory=pinned, persistent_workers=workers > 0
        )


def _sample(corpus: Corpus, seed: int) -> Corpus:
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(corpus.table.labelled))
    return corpus.subset(np.sort(rows[:WATCHED_SONGS]))


class _Step(NamedTuple):
    """One process's part of a batch."""

    epoch: int
    rows: Tensor
    counted: Tensor
    revealed: Tensor | None
    share: float


@dataclass
class _Songs(Dataset[Batch]):
    corpus: Corpus
    transform: Transform | None
    seed: int

    def __len__(self) -> int:
        return len(self.corpus.table)

    def __getitem__(self, step: _Step) -> Batch:
        songs, table, rows = self.corpus.songs, self.corpus.table, step.rows.numpy()
        if self.transform is not None:
            randoms = (np.random.default_rng([self.seed, step.epoch, row]) for row in rows)
            streams = collate([self.transform(songs[row], random) for row, random in zip(rows, randoms, strict=True)])
        else:
            streams = songs.batch(step.rows) if isinstance(songs, Stacked) else collate([songs[row] for row in rows])
        targets, known, values = (torch.tensor(array[rows]) for array in (table.targets, table.known, table.values))
        sizes = torch.tensor([len(category.labels) for category in table.vocabulary.categories], dtype=torch.long)
        given = None if step.revealed is None else step.revealed.repeat_interleave(sizes, 1)
        weights = step.counted * (1.0 if table.weights is None else torch.tensor(table.weights[rows]))
        return Batch(streams, step.rows, targets, known, given, values, weights, step.share)


class _Steps(DistributedSampler[_Step]):
    """Batches of equal size, which follow from the seed and the epoch alone. Without a seed, songs stay in order."""

    def __init__(self, songs: _Songs, processes: int, rank: int, size: int, seed: int | None, reveal: float) -> None:
        super().__init__(songs, processes, rank, shuffle=seed is not None, seed=seed or 0)
        self.songs, self.categories = len(songs), len(songs.corpus.table.vocabulary.categories)
        self.steps, self.reveal = -(-self.songs // size), reveal

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[_Step]:
        generator = torch.Generator().manual_seed(self.seed + 7919 * self.epoch)
        order = torch.randperm(self.songs, generator=generator) if self.shuffle else torch.arange(self.songs)
        draws = torch.rand(self.songs, 1 + self.categories, generator=generator)
        # Each song has its own share, and a third of them none, as when tagging without known labels.
        revealed = draws[:, 1:] < 3 * self.reveal * (1.5 * draws[:, :1] - 0.5)
        for batch in order.tensor_split(self.steps):
            places = torch.arange(self.rank, len(batch) + -len(batch) % self.num_replicas, self.num_replicas)
            rows, share = batch[places % len(batch)], len(batch) / self.num_replicas
            yield _Step(self.epoch, rows, places < len(batch), revealed[rows] if self.reveal else None, share)
