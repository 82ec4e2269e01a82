"""Features that were computed before, found by a file's content."""

import hashlib
import os
import re
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from collannot_torch.audio.files import open_audio
from collannot_torch.errors import CollannotError
from collannot_torch.features.code_version import feature_code_version
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.io.files import cache_folder, replacing

SIZE_VARIABLE = "COLLANNOT_CACHE_GB"
DEFAULT_GB = 5

SHELVES = 256
"""Each subfolder keeps to its own share of the size, so that no write has to look at the whole cache."""

SPARE_DISK = 256 << 20
"""Bytes that the cache leaves free on its disk."""

HASHED_BYTES = 256 << 20
"""The rest of a larger file is known by its size and time of change, which spares reading gigabytes twice."""

OWN_FILE = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]+\.partial")
"""An entry or its draft. The user may have named a cache folder that holds other things."""


class FeatureCache:
    """Checksummed entries, of which those unused for longest make room. Where it cannot write, it keeps nothing."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._folder = cache_folder() / "features"
        self._recipe = feature_code_version() + repr(settings).encode()
        self._shelf_bytes = _size_limit() / SHELVES

    def key(self, path: str) -> str:
        """Changes with the file's content, the settings and the code that computes the features."""
        digest = hashlib.sha256(self._recipe)
        with open_audio(path) as file:
            while file.tell() < HASHED_BYTES and (chunk := file.read(1 << 20)):
                digest.update(chunk)
            if (status := os.fstat(file.fileno())).st_size > HASHED_BYTES:
                digest.update(f"{status.st_size} {status.st_mtime_ns}".encode())
        return digest.hexdigest()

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
