"""Where results go: to standard output, or to a file that holds nothing precious."""

import io
import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from collannot_torch.cli.console import messages
from collannot_torch.errors import CollannotError
from collannot_torch.io.text import printable

AnyFormat = TypeVar("AnyFormat", bound=StrEnum)
_ERASE_LINE = "\r\x1b[2K"


def format_for(output: Path | None, default: AnyFormat) -> AnyFormat:
    """The format that the output file's ending names, if it names one."""
    ending = output.suffix.lower() if output else ""
    return next((choice for choice in type(default) if ending.startswith(f".{choice}")), default)


def check_output(output: Path | None, sources: Iterable[str | Path | None]) -> None:
    """Refuse to replace one of the command's own `sources`, or anything that is not text, such as a song.

    A place where no file can be is refused too, since to learn that after an `--undo` would invite a second one.
    """
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise CollannotError(f"cannot write {output}: it should be a file in a folder that exists")
    if any(source and _same_file(output, source) for source in sources):
        raise CollannotError(f"{output} is an input of this command; choose another file for the results")
    if not output.is_file():
        return
    with output.open("rb") as file:
        if any(byte < 9 for byte in file.read(1 << 16)):
            raise CollannotError(f"{output} exists and is not text; choose another file for the results")


def _same_file(first: Path, second: str | Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:  # An index may be yet to be made.
        return os.path.realpath(first) == os.path.realpath(second)


def emit(records: Iterable[str], output: Path | None) -> None:
    """Write each record as soon as it is ready, so that a pipe can follow and an interrupted run leaves whole ones."""
    if output:
        with output.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            for record in records:
                print(record, file=file, flush=True)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe gets what a file would, and not the system's code page.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    beside_bar = sys.stdout.isatty() and messages.is_terminal and not messages.legacy_windows
    for record in records:
        text = printable(record) if sys.stdout.isatty() else record
        print(f"{_ERASE_LINE if beside_bar else ''}{text}\n", end="", flush=True)
