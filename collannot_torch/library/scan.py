"""Bring the index up to date with the disk, without decoding any audio."""

import math
import os
import zlib
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from collannot_torch.audio.decoders import Decoders, allowed_cores, in_order
from collannot_torch.audio.files import CLUTTER, Stamp, Stretch, find_audio, stamp_of
from collannot_torch.errors import AudioError
from collannot_torch.io.progress import track
from collannot_torch.library.database import as_path, span_below
from collannot_torch.library.index import Entry, Index
from collannot_torch.library.writing.cue import CueSheets

FILES_AHEAD = 64
"""Enough to hash while torch is imported, and few enough to be still in the system's cache when they are decoded."""

ATTEMPTS = 3
CHANGED = "it changed while it was read"


@dataclass(slots=True)
class Found:
    path: str
    """As the user would write it."""
    stamp: Stamp | None
    sheet: int = 0
    """A checksum of the tracks that a cue sheet beside the file gives it."""
    entries: list[Entry] = field(default_factory=list)
    moved: bool = False
    error: str | None = None

    def stretch(self, entry: Entry) -> Stretch:
        return Stretch(self.path, entry.start or 0.0, entry.end or math.inf)


class Scan:
    """Iterates over the audio files of some inputs, each with its songs or its error.

    A file that has not changed since the last scan is not opened. The others are identified by the decoder processes.
    """

    def __init__(self, index: Index, inputs: Sequence[str]) -> None:
        self._index, self._database, self._inputs = index, index.database, inputs
        self._sheets, self._resolve_folder = CueSheets(), cache(os.path.realpath)
        self._vacated: dict[int, list[Path]] = {}
        self.files = [self._look_at(path) for path in track(list(find_audio(inputs)), "Scanning")]
        self.gone = 0
        """After the iteration: how many files have vanished from the input folders since the last scan."""

    def __iter__(self) -> Generator[Found, None, None]:
        decoders = Decoders(allowed_cores())

        def identify(path: str) -> tuple[Stamp, bytes] | AudioError:
            try:
                for _ in range(ATTEMPTS):
                    stamp, identity = stamp_of(path), decoders.identify(path)
                    if stamp and stamp.is_current():
                        return stamp, identity
                return AudioError(CHANGED)
            except AudioError as error:
                return error

        unknown = [found.path for found in self.files if not found.entries]
        with closing(in_order(identify, unknown, FILES_AHEAD, decoders.close)) as identities:
            for found in self.files:
                if not found.entries:
                    self._settle(found, next(identities))
                yield found
        seen = {os.fsencode(found.stamp.path) for found in self.files if found.stamp}
        self.gone = sum(self._note_missing(Path(path).resolve(), seen) for path in filter(os.path.isdir, self._inputs))

    def still_holds(self, found: Found, entry: Entry) -> bool:
        """Whether a file has the song that the scan found in it, though its tags may have been written since."""
        if found.stamp and found.stamp.is_current():
            return True
        with suppress(AudioError), closing(Decoders(1)) as decoders:
            return self._index.song_with(decoders.identify(found.path), entry.start, entry.end) == entry.song
        return False

    def has_tracks(self) -> bool:
        """Whether any file is an album with a cue sheet. It reads the tags of those that are new."""
        return any(
            found.entries[0].track if found.entries else found.stamp and self._sheets.tracks(found.stamp.path)
            for found in self.files
        )

    def _look_at(self, path: str) -> Found:
        found = Found(path, stamp_of(path, self._resolve_folder))
        if found.stamp:
            beside = self._sheets.beside(found.stamp.path)
            found.sheet = zlib.crc32(ascii(beside).encode()) if beside else 0
            statement = """SELECT song, track, start, end FROM files JOIN songs ON songs.id = song
                WHERE (path, size, modified_ns, changed_ns, sheet) = (?, ?, ?, ?, ?) AND identity IS NOT NULL
                AND NOT missing ORDER BY track"""
            found.entries = [Entry(*row) for row in self._database.execute(statement, *found.stamp, found.sheet)]
        return found

    def _settle(self, found: Found, read: tuple[Stamp, bytes] | AudioError) -> None:
        if isinstance(read, AudioError):
            found.error = str(read)
            if found.stamp:  # Searches would list the song that it used to hold.
                self._index.put_file(found.stamp, 0, {})
            return
        stamp, identity = read
        found.stamp = stamp
        tags, tracks = self._index.journal.own_tags(stamp.path, identity), self._sheets.tracks(stamp.path)
        shared = {name: value for name, value in tags.items() if name not in ("title", "bpm", "key")}
        self._index.recognise(stamp, identity)
        with self._database.transaction():
            entries = {
                Entry(self._index.song_with(identity, start, end), number, start, end): shared | own
                for number, start, end, own in tracks
            } or {Entry(self._index.song_with(identity)): tags}
            found.entries = list(entries)
            found.moved = self._move_here(found.entries[0].song, stamp.path)
            self._index.put_file(stamp, found.sheet, entries)

    def _move_here(self, song: int, path: Path) -> bool:
        """Give a new path the rows of one that the song has left, if there is one."""
        if self._database.value("SELECT 1 FROM files WHERE path = ?", path):
            return False
        if song not in self._vacated:
            self._vacated[song] = [known for known in self._index.paths_of(song) if not os.path.lexists(known)]
        if not self._vacated[song]:
            return False
        self._database.execute("UPDATE files SET path = ? WHERE path = ?", path, self._vacated[song].pop(0))
        return True

    def _note_missing(self, folder: Path, seen: set[bytes]) -> int:
        """Nothing is forgotten, since a missing file may be on a drive that is unplugged."""
        statement = "SELECT DISTINCT path FROM files WHERE path > ? AND path < ? AND NOT missing"
        unseen = [
            as_path(path) for (path,) in self._database.execute(statement, *span_below(folder)) if path not in seen
        ]
        gone = [
            (path,)
            for path in unseen
            if not os.path.lexists(path) or any(map(CLUTTER.fullmatch, path.relative_to(folder).parts))
        ]
        if gone:
            self._database.executemany("UPDATE files SET missing = TRUE WHERE path = ?", gone)
        return len(gone)
