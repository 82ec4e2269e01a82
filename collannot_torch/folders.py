"""Where the program keeps and finds its own files."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent


def cache_folder() -> Path:
    """Holds only what can be rebuilt: features and downloaded weights."""
    return Path(os.environ.get("COLLANNOT_CACHE") or platformdirs.user_cache_dir("collannot"))


def config_folder() -> Path:
    """A wheel holds the configs inside the package, a checkout beside it."""
    return PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"
