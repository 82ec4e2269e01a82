"""How a file is recognised: at a glance by its stamp, and for certain by its digest."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """A resolved path and what the file system says of it. Any change to the file changes its stamp."""

    path: Path
    size: int
    modified_ns: int
    changed_ns: int
    """Tag editors can put the modification time back. They cannot put this one back."""

    @classmethod
    def of(cls, path: str | Path) -> "Stamp":
        resolved = Path(os.path.realpath(path))
        status = resolved.stat()
        # SQLite's 64 bits reach from 1678 to 2262, and Windows dates a file without a time to 1601.
        return cls(resolved, status.st_size, status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63)

    def is_current(self) -> bool:
        return self == Stamp.of(self.path)


def digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
