"""Change a copy of a file and then swap it in, so that at every moment the file is wholly old or wholly new."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from collannot_torch.errors import AudioError
from collannot_torch.library.files import Stamp

_PREFIX, _SUFFIX = ".collannot-", ".draft"


def check_replaceable(path: Path) -> None:
    """Swapping needs only the folder's permission, and would pass over what the user has said of the file."""
    status = path.stat()
    if not (status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) and os.access(path, os.W_OK)):
        raise AudioError("the file is read-only")
    if status.st_nlink > 1:
        raise AudioError("the file has other hard links, which a safe write would part it from")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden copy beside the file, which is removed unless it is swapped in."""
    handle, name = tempfile.mkstemp(_SUFFIX, _PREFIX, path.parent)
    os.close(handle)
    try:
        yield shutil.copyfile(path, Path(name))
    finally:
        Path(name).unlink(missing_ok=True)


def swap_in(draft: Path, original: Stamp) -> None:
    """Give the draft the original's owner, permissions and attributes, and then its name."""
    with draft.open("rb+") as file:
        old, new = original.path.stat(), draft.stat()
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(original.path, draft)
        # Players and backups look at the modification time to learn of a change.
        os.utime(draft)
        os.fsync(file.fileno())
    if not original.is_current():
        raise AudioError("another program changed the file meanwhile")
    draft.replace(original.path)


def remove_drafts(folder: Path) -> None:
    """Clear up after a run that was killed."""
    for draft in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        draft.unlink(missing_ok=True)
