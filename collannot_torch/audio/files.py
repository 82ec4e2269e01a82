"""Finding and opening audio files."""

import math
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from collannot_torch.errors import AudioError

ENDINGS = frozenset(
    """
    3g2 3ga 3gp 8svx aac ac3 adts aif aifc aiff alac amr aob ape asf au avi awb bwf caf dff dsf dts eac3 ec3 f4a f4b f4v
    flac flv latm loas m1a m2a m2ts m4a m4b m4r m4v mka mkv mlp mov mp+ mp1 mp2 mp3 mp4 mpa mpc mpeg mpg mpga mpp mts
    oga ogg ogv ogx opus ra rf64 rm rmvb shn snd spx tak thd ts tta vob w64 wav wave weba webm wma wmv wv
    """.split()  # noqa: SIM905
)
"""Of every container that can be decoded. A video is heard by its first sound track."""

CLUTTER = re.compile(
    r"""
    # Trash
      [.@\#$]recycle(\.bin)? | (?-i:RECYCLE[RD]) | \.trash(es|-\d+|ed-.*)? | network\ trash\ folder | trashbox
    | files_trashbin | \.debris
    # Snapshots and earlier versions
    | [.@\#~]snapshots? | @recently-snapshot | @sharesnap | \.zfs | \.stversions | files_versions | backups\.backupdb
    | \.documentrevisions-v100
    # Work folders of sync programs
    | \.sync(archive)? | \.stfolder | \.dropbox\.cache | \.synologyworkingdirectory | \.tmp\.drive(up|down)load
    # Thumbnails, previews and the like
    | \.@.* | @(__thumb|eadir|transcode|tmp) | \.thumbnails | \.wdmc | \.streams | \._.* | \.appledouble | __macosx
    | \.temporaryitems | system\ volume\ information | lost\+found
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
"""The files and folders that systems, file servers and sync programs keep beside the music."""

Inputs = str | Path | Iterable[str | Path]


class Stretch(NamedTuple):
    """A part of an audio file, in seconds from its start. By default it is the whole file."""

    path: str
    start: float = 0.0
    end: float = math.inf

    @classmethod
    def of(cls, source: "Source") -> "Stretch":
        return source if isinstance(source, Stretch) else cls(os.fspath(source))

    def absolute(self) -> "Stretch":
        """The same stretch, as a process with another working folder finds it."""
        return self._replace(path=str(Path(self.path).absolute()))


Source = str | Path | Stretch


class Stamp(NamedTuple):
    """A resolved path and what the file system says of it. Any change to the file changes its stamp."""

    path: Path
    size: int
    modified_ns: int
    changed_ns: int
    """Tag editors can put the modification time back. They cannot put this one back."""

    @classmethod
    def of(cls, path: str | Path, resolve_folder: Callable[[str], str] = os.path.realpath) -> "Stamp":
        """A scan passes a `resolve_folder` that remembers its answers, since resolving takes longer than the rest."""
        folder, name = os.path.split(path)
        status = os.lstat(resolved := os.path.join(resolve_folder(folder), name))  # noqa: PTH118
        if os.name == "nt" or not stat.S_ISREG(status.st_mode):  # On Windows, resolving also settles the letter case.
            status = os.stat(resolved := os.path.realpath(path))  # noqa: PTH116
        # SQLite's 64 bits reach from 1678 to 2262, and Windows dates a file without a time to 1601.
        return cls(Path(resolved), status.st_size, status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63)

    def is_current(self) -> bool:
        return self == stamp_of(self.path)


def stamp_of(path: str | Path, resolve_folder: Callable[[str], str] = os.path.realpath) -> Stamp | None:
    """None if the file cannot be looked at. Opening it will say why."""
    try:
        return Stamp.of(path, resolve_folder)
    except (OSError, ValueError):
        return None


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
            yield from _search(path)
        else:
            yield path


def _search(root: str) -> Iterator[str]:
    """Depth first and without recursion, since folders may be nested to any depth."""
    entered = set()
    pending: list[tuple[str, str | None]] = [(root, os.path.realpath(root))]  # A folder comes with its real place.
    while pending:
        path, place = pending.pop()
        if place is None:
            yield path
        elif place not in entered:
            entered.add(place)
            try:
                entries = sorted(os.scandir(path), key=lambda entry: entry.name, reverse=True)
            except OSError:
                yield path
                continue
            for entry in entries:
                if CLUTTER.fullmatch(entry.name):
                    continue
                if _is_folder(entry):
                    inside = os.path.join(place, entry.name)  # noqa: PTH118
                    pending.append((entry.path, os.path.realpath(inside) if entry.is_symlink() else inside))
                elif _is_audio(entry):
                    pending.append((entry.path, None))


def _is_audio(entry: os.DirEntry[str]) -> bool:
    _, dot, ending = entry.name.lower().rpartition(".")
    if ending in ("ts", "mts"):  # TypeScript has these endings too. A transport stream is not text.
        with suppress(AudioError), open_audio(entry.path) as file:
            return b"\0" in file.read(512)
        return False
    return bool(dot) and ending in ENDINGS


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
