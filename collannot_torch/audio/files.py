"""Finding and opening audio files."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from collannot_torch.errors import AudioError

ENDINGS = (
    *(".aac", ".ac3", ".aif", ".aifc", ".aiff", ".alac", ".amr", ".ape", ".au", ".caf", ".dff", ".dsf", ".dts"),
    *(".flac", ".m4a", ".m4b", ".mka", ".mp2", ".mp3", ".mp4", ".mpc", ".oga", ".ogg", ".opus", ".shn", ".spx"),
    *(".tak", ".tta", ".w64", ".wav", ".webm", ".wma", ".wv"),
)

CLUTTER = re.compile(
    r"\._.*|\.AppleDouble|\.Trash(es|-\d+)?|\$RECYCLE\.BIN|#recycle|@eaDir|System Volume Information|lost\+found",
    re.IGNORECASE | re.DOTALL,
)
"""The files and folders that systems and file servers keep beside the music, and those of deleted songs."""

Inputs = str | Path | Iterable[str | Path]


def listed(inputs: Inputs) -> list[str]:
    return [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def is_features(path: str | Path) -> bool:
    return os.fspath(path).lower().endswith(".npz")


def find_audio(inputs: Iterable[str | Path]) -> Iterator[str]:
    """Files as they are given, and in place of each folder the audio files below it, in order of name.

    In a folder, audio is known by its ending. Links are followed, and no folder is entered twice for one input.
    A folder that cannot be listed is passed on like a file, so that reading it reports the cause.
    """
    for path in map(str, inputs):
        if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises where this says no)
            yield from _search(path, entered=set())
        else:
            yield path


def _search(folder: str, entered: set[str]) -> Iterator[str]:
    if (place := os.path.realpath(folder)) in entered:
        return
    entered.add(place)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        if CLUTTER.fullmatch(entry.name):
            continue
        if _is_folder(entry):
            yield from _search(entry.path, entered)
        elif entry.name.lower().endswith(ENDINGS):
            yield entry.path


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link that leads back to itself.
        return False


@contextmanager
def open_audio(path: str | Path) -> Iterator[BufferedReader]:
    """Open a regular file. Whatever the system refuses, now or while it is read, becomes an `AudioError`."""
    if "\0" in str(path):
        raise AudioError("no file can have this name")
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()
            raise AudioError("is a folder")
        if not stat.S_ISREG(status.st_mode):
            raise AudioError("not a regular file")  # Opening a pipe would wait for ever.
        if not status.st_size:
            raise AudioError("the file is empty")
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise AudioError(f"cannot be read: {error.strerror or error}") from error
