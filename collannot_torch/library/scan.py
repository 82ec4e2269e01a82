"""Bring the index up to date with the disk, without analysing any audio."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from collannot_torch.audio.files import find_audio
from collannot_torch.io.progress import track
from collannot_torch.library.files import Stamp
from collannot_torch.library.index import Index


@dataclass
class Found:
    path: str
    """As the user would write it."""
    stamp: Stamp | None = None
    """None if the file cannot be looked at. Analysing it will say why."""
    song: int | None = None
    moved: bool = False


class Scan:
    """The audio files of some inputs, each with its song if the index knows it."""

    def __init__(self, index: Index, inputs: Sequence[str]) -> None:
        self._index = index
        self._vacated: dict[int, list[Path]] = {}
        self.files = [self._look_at(path) for path in track(list(find_audio(inputs)), "Scanning")]
        self.gone = sum(self._note_missing(Path(path).resolve()) for path in filter(os.path.isdir, inputs))
        """How many files have vanished from the input folders since the last scan."""

    def _look_at(self, path: str) -> Found:
        found = Found(path)
        with suppress(OSError):
            found.stamp = Stamp.of(path)
            found.song = self._index.song_at(found.stamp)
            if found.song is None and (song := self._index.song_in(found.stamp)):
                found.song, found.moved = song, self._settle(song, found.stamp)
        return found

    def _settle(self, song: int, stamp: Stamp) -> bool:
        """Record a known song's new place, and say whether it left another."""
        if song not in self._vacated:
            self._vacated[song] = [path for path in self._index.paths_of(song) if not os.path.lexists(path)]
        if not self._vacated[song] or self._index.has_file(stamp.path):
            self._index.add_file(song, stamp)
            return False
        self._index.move_file(song, self._vacated[song].pop(0), stamp)
        return True

    def _note_missing(self, folder: Path) -> int:
        known = self._index.missing_below(folder)
        flipped = {path: not missing for path, missing in known.items() if missing == os.path.lexists(path)}
        self._index.mark_missing(flipped)
        return sum(flipped.values())
