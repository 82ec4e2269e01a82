"""Long streams on disk: a cache that is shared by all runs, and a store for the songs of one."""

import hashlib
import mmap
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import overload

from collannot_torch.audio.files import Stretch
from collannot_torch.errors import CollannotError
from collannot_torch.extraction.extracted import song_from_bytes, song_to_bytes
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Song
from collannot_torch.features.versions import recipes
from collannot_torch.io.files import cache_folder, replacing

SIZE_VARIABLE = "COLLANNOT_CACHE_GB"
DEFAULT_GB = 5

SHELVES = 256
"""Each subfolder keeps to its own share of the size, so that no write has to look at the whole cache."""

SPARE_DISK = 256 << 20
"""Bytes that the cache leaves free on its disk."""

OWN_FILE = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]+\.partial")
"""An entry or its draft. The user may have named a cache folder that holds other things."""


class FeatureCache:
    """Checksummed entries, of which those unused for longest make room. Where it cannot write, it keeps nothing."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._folder = cache_folder() / "features"
        self._recipe = f"{settings.listen_seconds} {recipes(settings)}"
        self._shelf_bytes = _size_limit() / SHELVES

    def key(self, identity: bytes, stretch: Stretch) -> str:
        """Changes with the audio, the part of it that is heard, the settings and the feature sets' versions."""
        return hashlib.sha256(identity + f"{stretch.start:.6f} {stretch.end:.6f} {self._recipe}".encode()).hexdigest()

    def load(self, key: str) -> bytes | None:
        """None if the entry is missing or damaged."""
        try:
            stored = self._entry(key).read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self._entry(key))
        checksum, data = stored[:4], stored[4:]
        return data if checksum == _checksum(key, data) else None

    def save(self, key: str, data: bytes) -> None:
        if len(data) > self._shelf_bytes:
            return
        entry = self._entry(key)
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            self._make_room(entry.parent, len(data))
            if shutil.disk_usage(entry.parent).free > SPARE_DISK:
                with replacing(entry) as draft:
                    draft.write_bytes(_checksum(key, data) + data)

    def _entry(self, key: str) -> Path:
        return self._folder / f"{int(key, 16) % SHELVES:02x}" / key

    def _make_room(self, shelf: Path, needed: int) -> None:
        """Drafts that a killed run left behind age and go like any entry."""
        entries = [entry for entry in os.scandir(shelf) if OWN_FILE.fullmatch(entry.name)]
        for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime_ns):
            needed += entry.stat().st_size
            if needed > self._shelf_bytes:
                Path(entry).unlink(missing_ok=True)


def _checksum(key: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(4)


def _size_limit() -> float:
    try:
        return float(os.environ.get(SIZE_VARIABLE) or DEFAULT_GB) * 1e9
    except ValueError:
        raise CollannotError(f"{SIZE_VARIABLE} should be a number of gigabytes, or 0 to cache nothing") from None


class SongStore(Sequence[Song]):
    """Songs as float32 in a temporary file, which goes when the store does or the program is killed."""

    def __init__(self, songs: Iterable[Song]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: list[slice] = []
        for song in songs:
            start = self._file.tell()
            self._places.append(slice(start, start + self._file.write(song_to_bytes(song))))
        self._file.flush()

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> Song: ...
    @overload
    def __getitem__(self, index: slice) -> list[Song]: ...
    def __getitem__(self, index: int | slice) -> Song | list[Song]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        place = self._places[index]
        # A map that stayed open would count every page that was ever read as this process's memory.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return song_from_bytes(mapped[place])
