"""What users name to be tagged: audio files, folders, and .npz files of features."""

import os
from collections.abc import Iterable
from pathlib import Path

Inputs = str | Path | Iterable[str | Path]


def listed(inputs: Inputs) -> list[str]:
    return [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def is_features(path: str | Path) -> bool:
    return os.fspath(path).lower().endswith(".npz")
