"""What happens to files between a write and its undo."""

import os
import shutil
import sys
import warnings

from mutagen.flac import FLAC

from collannot_torch import Library
from tests.library.material import annotation_of


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def annotations(folder):
    return [annotation_of(path) for path in sorted(folder.glob("*.flac"))]


def tags_of(path):
    return {name: "; ".join(values) for name, values in FLAC(path).items() if name != "encoder"}


def retag(path, as_new_file=False, **tags):
    """Some programs edit a file in place, and some replace it."""
    file = FLAC(shutil.copyfile(path, path.with_suffix(".new")) if as_new_file else path)
    file.update(tags)
    file.save()
    if as_new_file:
        path.with_suffix(".new").replace(path)


def swap(first, second):
    first.rename(aside := first.with_name("aside"))
    second.rename(first)
    aside.rename(second)


def killed_at(function, count, work, event="return"):
    """Give a `Library` to `work` in a process that dies at a function's nth return. Says whether it got that far."""

    def watch(frame, happened, argument):
        nonlocal count
        if happened == event and frame.f_code.co_qualname == function and not (count := count - 1):
            os._exit(9)

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            sys.setprofile(watch)
            work(Library())
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9
