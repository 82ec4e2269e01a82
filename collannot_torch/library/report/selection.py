"""Which files a report shows, and what it is called."""

import os
from collections.abc import Sequence
from pathlib import Path

from collannot_torch.audio.files import find_audio
from collannot_torch.errors import CollannotError

MOST_SONGS = 250_000
"""A list of many more rows would be taller than a browser can lay out."""


def select_files(tagged: dict[str, int], folders: Sequence[str]) -> dict[str, int]:
    """Of the `tagged` files and their songs, those that are on the disk now, and in `folders` if any is named."""
    if missing := next((folder for folder in folders if not Path(folder).exists()), None):
        raise CollannotError(f"{missing}: no such folder")
    if folders:
        inside = set(map(os.path.realpath, find_audio(folders)))
        files = {path: song for path, song in tagged.items() if path in inside}
    else:
        files = {path: tagged[path] for path in filter(os.path.isfile, tagged)}
    if len(files) > MOST_SONGS:
        raise CollannotError(f"a report holds up to {MOST_SONGS:,} songs, not {len(files):,}; name fewer folders")
    return files


def title_for(folders: Sequence[str]) -> str:
    return ", ".join(Path(folder).resolve().name for folder in folders) or "Music library"
