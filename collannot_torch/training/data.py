"""A label table together with its songs' features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from collannot_torch.audio.files import Stretch
from collannot_torch.config import Config
from collannot_torch.errors import CollannotError
from collannot_torch.extraction import FeatureFile, SongStore, extract
from collannot_torch.features.backbones import pinned
from collannot_torch.features.settings import FACTS, FeatureSettings, TrustedBackbone
from collannot_torch.features.streams import Song, Stacked, Streams
from collannot_torch.io.progress import track
from collannot_torch.labels import LabelTable
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.header import Layout, StreamShape
from collannot_torch.models.inputs import batches
from collannot_torch.training.run import join_launch
from collannot_torch.training.thresholds import base_rates

FEWEST_GROUPS = 5
LARGEST_GROUP = 1000


class Targets(NamedTuple):
    """What the fitting of a model's first stage needs of a table, on one device."""

    vocabulary: Vocabulary
    columns: Tensor
    """Each song's labels and then its values, `(songs, labels + values)`, which are zero where not `known`."""
    known: Tensor
    means: Tensor
    """Each label's base rate, and each value's mean."""
    groups: Tensor
    weights: Tensor

    @classmethod
    def of(cls, corpus: "Corpus", device: torch.device) -> "Targets":
        table = corpus.table
        values = torch.tensor(table.values)
        known = torch.cat([torch.tensor(table.known), ~values.isnan()], 1)
        columns = torch.cat([torch.tensor(table.targets), values], 1).where(known, 0)
        means = torch.cat([base_rates(table), values.nanmean(0).nan_to_num()])
        weights = torch.ones(len(table)) if table.weights is None else torch.tensor(table.weights)
        tensors = (columns, known, means, torch.tensor(corpus.inner_groups()), weights)
        return cls(table.vocabulary, *(tensor.to(device) for tensor in tensors))

    def labels(self) -> "Targets":
        return self._part(slice(len(self.vocabulary)), replace(self.vocabulary, values=()))

    def values(self) -> "Targets":
        return self._part(slice(len(self.vocabulary), None), Vocabulary((), values=self.vocabulary.values))

    def _part(self, part: slice, vocabulary: Vocabulary) -> "Targets":
        return Targets(
            vocabulary, self.columns[:, part], self.known[:, part], self.means[part], self.groups, self.weights
        )


class _Rows(Sequence[Song]):
    """Some of the songs, read when they are asked for."""

    def __init__(self, songs: Sequence[Song], rows: np.ndarray) -> None:
        self.songs, self.rows = songs, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Song:  # type: ignore[override]
        return self.songs[int(self.rows[index])]


@dataclass(frozen=True)
class Corpus:
    table: LabelTable
    songs: Sequence[Song]
    """In the table's order."""
    settings: FeatureSettings | None = None
    """How the features follow from audio, if this program computed them."""
    failures: list[tuple[str, str]] = field(default_factory=list)
    """The path and the error of each file that was left out."""
    versions: dict[str, int] = field(default_factory=dict)
    """The version of each feature set, if the features came from a file and not from this release."""
    origin: tuple[int, ...] = ()
    """The sizes and times of the files that the features came from, which tell a resumed run whether they changed."""

    def subset(self, rows: Sequence[int] | np.ndarray) -> "Corpus":
        """The songs that indices or a mask select."""
        songs, rows = self.songs, np.arange(len(self.table))[rows]
        if isinstance(songs, Stacked):
            stacked = Stacked({name: values[torch.tensor(rows)] for name, values in songs.streams.items()})
            return replace(self, table=self.table.subset(rows), songs=stacked)
        return replace(self, table=self.table.subset(rows), songs=_Rows(songs, rows))

    def layout(self, config: Config) -> Layout:
        """The streams that the config's model reads."""
        offered = self.songs[0]
        if missing := [name for name in config.streams if name not in offered]:
            raise CollannotError(f"the features have no stream {', '.join(missing)}; they have {', '.join(offered)}")
        unread = [name for name in FACTS if not (name == "bpm" and config.model == "knn")]
        names = config.streams or sorted(name for name in offered if name not in unread) or list(offered)
        sample = (self.songs[row] for row in range(0, len(self.songs), 1 + len(self.songs) // 500))
        steps = [{name: len(song[name]) for name in names} for song in sample]
        return {name: StreamShape(offered[name].shape[1], median_low(song[name] for song in steps)) for name in names}

    def batches(self, layout: Layout, device: torch.device) -> Iterator[Streams]:
        """The songs in order, as batches of the layout's streams."""
        return ({name: streams[name] for name in layout} for streams in batches(self.songs, layout, device))

    def inner_groups(self) -> np.ndarray:
        """What inner splits hold out together: artists, in pieces if huge, or single songs if there are too few."""
        groups = self.table.groups
        if len(np.unique(groups)) < FEWEST_GROUPS:
            return np.arange(len(groups))
        order = np.argsort(groups, kind="stable")
        place = np.empty_like(groups)
        place[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
        return np.unique(groups + len(groups) * (place // LARGEST_GROUP), return_inverse=True)[1]


def load_songs(table: LabelTable, settings: FeatureSettings | None, features: str | Path | None = None) -> Corpus:
    """The table's songs, from the .npz `features` if there is one, and otherwise analysed with `settings`."""
    if features is not None:
        file, status = FeatureFile(Path(features)), Path(features).stat()
        ids = table.find_in(file)
        if missing := [song for song, found in zip(table.keys, ids, strict=True) if found is None]:
            lacks = f"{features} lacks {len(missing)} of the table's songs, such as {missing[0]!r}"
            raise CollannotError(f"{lacks}; it has ids such as {next(iter(file))!r}")
        stored = SongStore(file[str(song)] for song in ids)
        own, asked = file.settings, settings and settings.backbone
        if own and own.backbone and isinstance(asked, TrustedBackbone):  # The trust is in the backbone that was named.
            own = own.trusting(own.backbone.name in (asked.name, str(Path(str(asked.name)).expanduser().resolve())))
        return Corpus(table, stored, own, [], file.versions, (status.st_size, status.st_mtime_ns))
    if settings is None:
        raise CollannotError("this model was trained on given features, so it needs an .npz of them")
    if not table.is_audio:
        raise CollannotError("the table names its songs by id, not by path, so it needs an .npz of their features")

    settings, stretches = pinned(settings), [()] * len(table) if table.stretches is None else table.stretches.tolist()
    sources = [Stretch(song, *stretch) for song, stretch in zip(table.songs, stretches, strict=True)]
    _extract_own_share(sources, settings)
    rows, failures = [], []

    def readable() -> Iterator[Song]:
        for row, file in enumerate(track(extract(sources, settings), "Analysing", len(table))):
            if file.error is None:
                rows.append(row)
                yield file.song
            else:
                failures.append((table.keys[row], file.error))

    songs = SongStore(readable())
    if not rows:
        raise CollannotError(f"none of the table's files can be read; {': '.join(failures[0])}")
    origin = tuple(Path(table.songs[row]).stat().st_size for row in rows)
    return Corpus(table.subset(rows) if failures else table, songs, settings, failures, origin=origin)


def _extract_own_share(sources: Sequence[Stretch], settings: FeatureSettings) -> None:
    """Processes that train together each fill a part of the cache, and then find the rest there."""
    launch = join_launch()
    if launch.processes > 1:
        own = sources[launch.rank :: launch.processes]
        for _ in track(extract(own, settings), "Analysing this process's share", len(own)):
            pass
