"""Where the program keeps its own files, and how it writes one without risk to what was there."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parents[1]


def cache_folder() -> Path:
    """Holds only what can be rebuilt: features and downloaded weights."""
    return Path(os.environ.get("COLLANNOT_CACHE") or platformdirs.user_cache_dir("collannot"))


def config_folder() -> Path:
    """A wheel holds the configs inside the package, a checkout beside it."""
    return PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write to, which becomes `path` in one step if the block ends well, and keeps its permissions."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield partial
        with suppress(OSError):
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
