"""Where results go: to standard output, or to a file that holds nothing precious."""

import hashlib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from enum import StrEnum
from pathlib import Path
from typing import TextIO

from collannot_torch.cli.console import messages
from collannot_torch.errors import CollannotError
from collannot_torch.io.files import cache_folder, replacing
from collannot_torch.io.text import printable

_ERASE_LINE = "\r\x1b[2K"
_SPELT_OUT = "backslashreplace"
_UNMISTAKABLE = re.compile(
    rb'\{"(path|id)": ".*"labels": \{.*"scores": \{|(?s:<!doctype html>.{0,300}media-src .self. file:; img-src data:)'
)
"""How our JSON lines and reports begin. They are known without a receipt, as those of earlier releases have none."""


def format_for[AnyFormat: StrEnum](output: Path | None, default: AnyFormat) -> AnyFormat:
    """The format that the output file's ending names, if it names one."""
    ending = output.suffix.lower() if output else ""
    return next((choice for choice in type(default) if ending.startswith(f".{choice}")), default)


def check_output(output: Path | None, sources: Iterable[str | Path | None] = ()) -> None:
    """Refuse to replace one of the command's own `sources`, or any file that is not as a command of ours left it.

    A place where no file can be is refused too, since to learn that after an `--undo` would invite a second one.
    """
    if output is None:
        return
    if output.is_dir() or not output.parent.is_dir():
        raise CollannotError(f"cannot write {output}: it should be a file in a folder that exists")
    if any(source and _same_file(output, source) for source in sources):
        raise CollannotError(f"{output} is an input of this command; choose another file for the results")
    if _is_replaced(output) and not os.access(output.resolve().parent, os.W_OK):
        raise CollannotError(f"cannot write {output}: its folder is read-only")
    if output.is_file() and output.stat().st_size and not _is_ours(output):
        raise CollannotError(
            f"{output} was not written by collannot, or was edited since; delete it, or choose another file"
        )


@contextmanager
def writing_to(output: Path) -> Iterator[Path]:
    """A place to write to, which becomes `output` when it is whole. A later command may then replace it."""
    if not _is_replaced(output):
        yield output
        return
    check_output(output)
    with replacing(output) as draft:
        yield draft
        keep_receipt(draft)


def keep_receipt(written: Path) -> None:
    """Let a later command replace a file with these bytes."""
    with suppress(OSError):
        receipt = _receipt(written)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _is_replaced(output: Path) -> bool:
    """A pipe or a device is written to instead, and so is standard output by any of its names."""
    return not output.exists() or (output.is_file() and not re.match(r"/dev/(std|fd/)|/proc/", str(output)))


def _is_ours(output: Path) -> bool:
    """People edit our tables and playlists into their own, so those count only while they have a receipt."""
    with output.open("rb") as file:
        return bool(_UNMISTAKABLE.match(file.read(1 << 16))) or _receipt(output).exists()


def _receipt(path: Path) -> Path:
    """An empty file, named by the hash of something that we wrote."""
    with path.open("rb") as file:
        return cache_folder() / "outputs" / hashlib.file_digest(file, "sha256").hexdigest()


def _same_file(first: Path, second: str | Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:  # An index may be yet to be made.
        return os.path.realpath(first) == os.path.realpath(second)


def emit(records: Iterable[str], output: Path | None) -> None:
    """Write each record as soon as it is ready, so that a pipe can follow. A file changes only when all are."""
    stdout = sys.stdout
    with redirect_stdout(sys.stderr):  # What a library prints, as Ray does of a lost worker, is no result.
        if output:
            with writing_to(output) as path, path.open("w", encoding="utf-8", errors=_SPELT_OUT, newline="") as file:
                file.writelines(f"{record}\n" for record in records)
            return
        if isinstance(stdout, io.TextIOWrapper):
            # A pipe gets what a file would, and not the system's code page.
            stdout.reconfigure(encoding=None if stdout.isatty() else "utf-8", errors=_SPELT_OUT)
        terminal = stdout.isatty()
        start = _ERASE_LINE if terminal and messages.is_terminal and not messages.legacy_windows else ""
        for record in records:
            print(f"{start}{printable(record) if terminal else record}\n", end="", file=stdout, flush=True)


@contextmanager
def outliving_readers() -> Iterator[None]:
    """Drop what is printed once the reader of a pipe has left, as `head` does, in place of ending the command."""
    with redirect_stdout(_Unbreakable(sys.stdout)), redirect_stderr(_Unbreakable(sys.stderr)):
        yield


class _Unbreakable(io.TextIOWrapper):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream.buffer, stream.encoding, stream.errors, line_buffering=True)

    def write(self, text: str) -> int:
        try:
            super().write(text)
            self.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(text)

    def close(self) -> None:
        """The stream that it stands in for stays open."""
