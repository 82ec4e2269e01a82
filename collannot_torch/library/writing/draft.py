"""Change a copy of a file and then swap it in, so that a kill or a full disk never costs a song."""

import hashlib
import json
import logging
import os
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from collannot_torch.errors import AudioError
from collannot_torch.library.writing.formats.blocks import Content, Splice

logger = logging.getLogger(__name__)

_PREFIX, _DRAFT, _NOTE = ".collannot-", ".draft", ".copying"
_CHUNK, _PAGE = 1 << 20, 4096
_PIECE, _REACH = 64, 4096
"""A patch looks for each piece of so many old bytes among the new, this far from where the last one was."""


def spliced(content: Content, splices: Sequence[Splice]) -> Iterator[bytes]:
    """The bytes of a file with the sorted splices made."""
    at = 0
    for start, end, data in [*splices, (content.size, content.size, b"")]:
        if start < at:
            raise AudioError("the file is malformed: two of its blocks of tags overlap")
        yield from (content[place : min(place + _CHUNK, start)] for place in range(at, start, _CHUNK))
        yield data
        at = end


def digest(content: Content, splices: Sequence[Splice] = ()) -> bytes:
    hash = hashlib.sha256()
    for data in spliced(content, splices):
        hash.update(data)
    return hash.digest()


def reverse_patch(content: Content, splices: Sequence[Splice]) -> bytes:
    """What turns the spliced file back into this one. Bytes that only moved, such as cover art, are not stored."""
    patch, shift = [], 0
    for splice in splices:
        old, drift = content[splice.start : splice.end], 0
        pieces: list[bytes | tuple[int, int]] = []
        for at in range(0, len(old), _PIECE):
            piece, found = old[at : at + _PIECE], at + drift
            if not splice.data.startswith(piece, found):
                found = splice.data.find(piece, max(found - _REACH, 0), found + _REACH)
            if found < 0:
                pieces.append(piece)
            elif pieces and isinstance(last := pieces[-1], tuple) and last[1] == found:
                pieces[-1] = last[0], found + len(piece)
            else:
                pieces.append((found, found + len(piece)))
                drift = found - at
        patch.append((splice.start + shift, len(splice.data), pieces))
        shift += splice.growth
    return zlib.compress(msgspec.msgpack.encode(patch))


def splices_of(patch: bytes, content: Content) -> list[Splice]:
    splices = []
    for start, length, pieces in msgspec.msgpack.decode(zlib.decompress(patch)):
        old = (piece if isinstance(piece, bytes) else content[start + piece[0] : start + piece[1]] for piece in pieces)
        splices.append(Splice(start, start + length, b"".join(old)))
    return splices


def check_writable(path: Path) -> None:
    """Swapping needs only the folder's permission, and would pass over what the user has said of the file."""
    if not (path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) and os.access(path, os.W_OK)):
        raise AudioError("the file is read-only")


@contextmanager
def draft_of(path: Path, content: Content, splices: Sequence[Splice]) -> Iterator[Path]:
    """A hidden copy beside the file with the splices made, which is removed unless the file depends on it."""
    handle, name = tempfile.mkstemp(_DRAFT, _PREFIX, path.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines(spliced(content, splices))
            file.flush()
            os.fsync(handle)
        yield draft
    finally:
        if not draft.with_suffix(_NOTE).exists():
            draft.unlink(missing_ok=True)


def swap_in(draft: Path, path: Path, seen: os.stat_result) -> None:
    """Put a draft in the place of a file that has not changed since it was `seen`."""
    can_replace = seen.st_nlink == 1 and _made_alike(draft, path, seen)
    now = path.stat()
    if any(getattr(now, name) != getattr(seen, name) for name in ("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")):
        raise AudioError("another program changed the file meanwhile")
    if can_replace:
        draft.replace(path)
    else:
        _copy_in_place(draft, path)


def _made_alike(draft: Path, path: Path, status: os.stat_result) -> bool:
    """Give the draft the file's owner, permissions and extended attributes, which Python can do only on Linux."""
    if not hasattr(os, "listxattr"):
        return False
    with suppress(OSError):  # Shares and memory cards refuse in several ways.
        if (status.st_uid, status.st_gid) != (draft.stat().st_uid, draft.stat().st_gid):
            os.chown(draft, status.st_uid, status.st_gid)
        shutil.copystat(path, draft)
        # Players and backups look at the modification time to learn of a change.
        os.utime(draft, ns=(time.time_ns(),) * 2)
        return _attributes(draft) == _attributes(path)
    return False


def _attributes(path: Path) -> dict[str, bytes]:
    with suppress(OSError):  # The file system has none.
        return {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return {}


def _copy_in_place(draft: Path, path: Path) -> None:
    """The file keeps its links and attributes. A note beside the draft lets the next run finish after a kill."""
    note = draft.with_suffix(_NOTE)
    with path.open("rb+") as file:
        try:
            with note.open("w") as record:
                json.dump({"name": path.name, "pages": _page_sums(path)}, record)
                record.flush()
                os.fsync(record.fileno())
            # The file grows first, so that a full disk is met while it can still be left as it was.
            size = file.seek(0, os.SEEK_END)
            try:
                file.raw.write(bytes(max(draft.stat().st_size - size, 0)))
                os.fsync(file.fileno())
                if file.raw.tell() < draft.stat().st_size:
                    raise AudioError("no space is left on the disk")
            except BaseException:
                file.truncate(size)
                raise
        except BaseException:
            note.unlink(missing_ok=True)
            raise
    try:
        _overwrite(path, draft)
    except KeyboardInterrupt:
        _overwrite(path, draft)
        raise


def _overwrite(path: Path, draft: Path) -> None:
    with draft.open("rb") as source, path.open("rb+") as file:
        shutil.copyfileobj(source, file)
        file.truncate()
        os.fsync(file.fileno())
    draft.with_suffix(_NOTE).unlink()


def _page_sums(path: Path) -> list[int]:
    with path.open("rb") as file:
        return [zlib.crc32(page) for page in iter(partial(file.read, _PAGE), b"")]


def clear_up(folder: Path) -> None:
    """Finish or remove the drafts that a killed run left."""
    for draft in folder.glob(f"{_PREFIX}*{_DRAFT}"):
        note = draft.with_suffix(_NOTE)
        with suppress(FileNotFoundError, ValueError):  # Without a whole note, the copying had not begun.
            record = json.loads(note.read_bytes())
            path, old, new = folder / Path(record["name"]).name, record["pages"], _page_sums(draft)
            now = _page_sums(path) if path.is_file() else []
            pages = list(zip(now, old[:-1], new[:-1]))  # noqa: B905
            if not now or any(page not in either for page, *either in pages):
                logger.warning(f"A killed run was writing to {path}, which has changed since. {draft} is a whole copy.")
                continue
            if now != old:
                _overwrite(path, draft)
        note.unlink(missing_ok=True)
        draft.unlink(missing_ok=True)
