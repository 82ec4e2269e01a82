"""A label table together with its songs' features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low

import numpy as np
import torch

from collannot_torch.config import Config
from collannot_torch.errors import CollannotError
from collannot_torch.extraction import FeatureFile, SongStore, extract
from collannot_torch.features.settings import FACTS, FeatureSettings
from collannot_torch.features.streams import Song, Streams, collate, in_batches
from collannot_torch.io.progress import track
from collannot_torch.labels import LabelTable
from collannot_torch.models.header import Layout, StreamShape
from collannot_torch.training.launch import join_launch

FEWEST_GROUPS = 5
LARGEST_GROUP = 1000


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

    def subset(self, rows: Sequence[int] | np.ndarray) -> "Corpus":
        return replace(self, table=self.table.subset(rows), songs=_Rows(self.songs, np.arange(len(self.table))[rows]))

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
        for songs in in_batches(({name: song[name] for name in layout} for song in self.songs), lambda song: song):
            yield collate(songs, device)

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
        file = FeatureFile(Path(features))
        if missing := [song for song in table.songs if song not in file]:
            lacks = f"{features} lacks {len(missing)} of the table's songs, such as {missing[0]!r}"
            hint = ". A table with paths names its songs by their resolved paths, not by id" * table.is_audio
            raise CollannotError(f"{lacks}; it has ids such as {next(iter(file))!r}{hint}")
        return Corpus(table, SongStore(file[song] for song in table.songs), file.settings)
    if settings is None:
        raise CollannotError("this model was trained on given features: name their .npz with --features")
    if not table.is_audio:
        raise CollannotError("the table names its songs by id, not by path: name an .npz of them with --features")

    _extract_own_share(table.songs, settings)
    rows, failures = [], []

    def readable() -> Iterator[Song]:
        for row, file in enumerate(track(extract(table.songs, settings), "Analysing", len(table))):
            if file.error is None:
                rows.append(row)
                yield file.song
            else:
                failures.append((file.path, file.error))

    songs = SongStore(readable())
    if not rows:
        raise CollannotError(f"none of the table's files can be read; {': '.join(failures[0])}")
    return Corpus(table.subset(rows) if failures else table, songs, settings, failures)


def _extract_own_share(paths: Sequence[str], settings: FeatureSettings) -> None:
    """Processes that train together each fill a part of the cache, and then find the rest there."""
    launch = join_launch()
    if launch.processes > 1:
        own = paths[launch.rank :: launch.processes]
        for _ in track(extract(own, settings), "Analysing this process's share", len(own)):
            pass
