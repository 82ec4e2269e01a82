"""A text file or a workbook as rows of cells, however it was saved, and the files that its cells name."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import time
from functools import cache
from itertools import islice
from pathlib import Path
from urllib.parse import unquote, urlsplit

from collannot_torch.audio.files import ENDINGS
from collannot_torch.errors import CollannotError
from collannot_torch.labels.spelling import folded

LARGEST_FILE = 256 * 2**20
HEADER_WITHIN = 100
"""The number of lines that are searched for the header. Those above it are a title."""
CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "gb18030", "cp949", "cp950")
"""The encodings of Windows that text which is not Unicode may be in. Of those that fit equally, the first is taken."""

_FOREIGN_LETTER = re.compile(rb"[\xc0-\xff]|[\x80-\xff].?[\x80-\xff]")
_DECORATION = re.compile(r"```.*|:?-{3,}:?")
_TOTAL = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)

NamesSongs = Callable[[str], bool]
"""Says whether a heading is that of a column of paths or ids."""


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str] | None
    """None if no line could be a header. The separator is then the tab."""
    rows: list[list[str]]
    """The cells without the spaces around them. No row is empty."""
    lines: list[int]
    """The line on which each row starts, from 1."""
    separator: str = ""
    code_page: str = ""
    """The encoding that was guessed, if the file is not Unicode."""

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"


def read_text(path: Path) -> str:
    """Return the text of a file in UTF-8, UTF-16 or a code page of Windows."""
    return _decode(_read_bytes(path), path)[0]


def read_sheet(path: Path, names_songs: NamesSongs) -> Sheet:
    """Read delimited text, or a workbook's one sheet that has a header. `book.xlsx#Name` names a sheet."""
    file, _, wanted = (
        (str(path), "", "") if os.path.lexists(path) or "#" not in path.name else str(path).rpartition("#")
    )
    data = _read_bytes(Path(file))
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return _read_workbook(data, path, wanted, names_songs)
    text, code_page = _decode(data, path)
    lines = io.StringIO(re.sub(r"\0+(?=[\t\r\n,;|\"])", "", text), newline=None)
    first = [line[: csv.field_size_limit()] for line in islice(lines, HEADER_WITHIN)]
    splits = {
        mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in first] for mark in "\t,;|"
    }
    found = {mark: place for mark, rows in splits.items() if (place := _find_header(rows, names_songs)) is not None}
    separator = min(found, key=found.__getitem__, default="\t")
    skipped = found[separator][1] + 1 if found else 0
    header = [cell.strip() for cell in splits[separator][skipped - 1]] if found else None
    lines.seek(0)
    rows = _read_rows(islice(lines, skipped, None), separator, skipped, len(trimmed(header or [])), path)
    return replace(_sheet(path, header, rows), separator=separator, code_page=code_page)


def trimmed(cells: list[str]) -> list[str]:
    """Return a row without the empty cells at its end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def is_audio_name(cell: str) -> bool:
    stem, _, ending = cell.rpartition(".")
    return bool(stem) and ending.strip().lower() in ENDINGS


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise CollannotError(f"{path}: {error.strerror}") from error
    if len(data) > LARGEST_FILE:
        raise CollannotError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MB")
    return data


def _decode(data: bytes, path: Path) -> tuple[str, str]:
    """Return the text, and its code page if it is not Unicode."""
    with suppress(UnicodeDecodeError):
        return data.decode(json.detect_encoding(data)), ""
    from charset_normalizer import from_bytes

    # Only words with letters beyond ASCII tell code pages apart; a lone quotation mark or dash does not.
    words = dict.fromkeys(filter(_FOREIGN_LETTER.search, re.split(rb"[\0-/;]+", data[: 2**22])))
    guesses = from_bytes(b" ".join(words), cp_isolation=list(CODE_PAGES), preemptive_behaviour=False)
    misfit = {page: guess.chaos - guess.coherence / 5 for guess in guesses for page in guess.could_be_from_charset}
    is_damaged_utf_8 = 2 * sum("\ufffd" not in word.decode(errors="replace") for word in words) > len(words)
    for page in () if is_damaged_utf_8 else sorted(CODE_PAGES, key=lambda page: misfit.get(page, 1)):
        with suppress(UnicodeDecodeError):
            return data.decode(page), page
    raise CollannotError(f"{path} is neither a workbook nor text in a known encoding; save it as CSV UTF-8")


def _read_rows(
    lines: Iterable[str], separator: str, skipped: int, width: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = skipped + 1
    try:
        for row in reader:
            end = skipped + reader.line_num
            if end > line and any("\n" in cell and cell.count(separator) >= width - 1 for cell in row):
                raise csv.Error("a quotation mark is not closed")
            yield line, list(map(str.strip, row))
            line = end + 1
    except csv.Error as error:
        raise CollannotError(f"{path}, line {line}: {error}") from error


def _read_workbook(data: bytes, path: Path, wanted: str, names_songs: NamesSongs) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [name for name in book.sheet_names if folded(wanted) in ("", folded(name))]
        grids = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except CalamineError as error:
        raise CollannotError(f"{path} cannot be read as a workbook: {error}") from error
    sheets = {}
    for name, grid in grids.items():
        rows = [list(map(_cell_text, row)) for row in grid.to_python(skip_empty_area=False)]
        if found := _find_header(rows[:HEADER_WITHIN], names_songs):
            sheets[name] = _sheet(path, rows[found[1]], islice(enumerate(rows, 1), found[1] + 1, None))
    if len(sheets) > 1:
        choices = " or ".join(f"{path.name}#{name}" for name in sheets)
        raise CollannotError(f"{path} has several sheets of songs; name one as {choices}")
    if not sheets:
        kind = f"sheet {wanted!r}" if wanted else "sheet"
        raise CollannotError(f"{path} has no {kind} with a `path` or `id` column; it has {', '.join(book.sheet_names)}")
    return sheets.popitem()[1]


def _cell_text(value: object) -> str:
    """Spell a workbook's cell as a text file would. A time becomes `h:mm:ss`, and a number never looks grouped."""
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() else repr(value)
        return text + "0" if re.search(r"\.\d{3}$", text) else text
    return value.isoformat() if isinstance(value, time) else str(value).strip()


def _find_header(rows: Sequence[list[str]], names_songs: NamesSongs) -> tuple[int, int] | None:
    """Return how doubtful the best header is, and its index: it names a song column, or stands above audio files."""
    filled = [(index, cells) for index, row in enumerate(rows) if (cells := list(filter(None, map(str.strip, row))))]
    headings = [len(cells) > 1 and not any(map(is_audio_name, cells)) for _, cells in filled]
    for (index, cells), is_heading in zip(filled, headings, strict=True):
        if is_heading and any(map(names_songs, cells)):
            return 0, index
    for (index, _), is_heading, (_, below) in zip(filled, headings, filled[1:], strict=False):
        if is_heading and len(below) > 1 and any(map(is_audio_name, below)):
            return 1, index
    return None


def _sheet(path: Path, header: list[str] | None, rows: Iterable[tuple[int, list[str]]]) -> Sheet:
    """Keep the numbered rows that are not empty, a comment, Markdown's decoration, the header again, or a total."""
    sheet, heading = Sheet(path, header, [], []), trimmed(header or [])
    for line, cells in rows:
        filled = trimmed(cells)
        is_comment = len(filled) == 1 and filled[0].startswith("#")
        if not (is_comment or filled == heading or all(map(_DECORATION.fullmatch, filter(None, filled)))):
            sheet.rows.append(cells)
            sheet.lines.append(line)
    if header and sheet.rows and _TOTAL.fullmatch(next(filter(None, sheet.rows[-1])).rstrip(":")):
        del sheet.rows[-1], sheet.lines[-1]
    return sheet


def resolve_paths(names: list[str], folder: Path) -> list[str]:
    """Return the resolved paths of names relative to a folder, or of `file:` URLs, whether or not the files exist.

    A table written on Windows or macOS may differ from the disk in backslashes, letter case and Unicode form. Such a
    name leads to the one file that it can mean.
    """

    @cache
    def entries(parent: Path) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        with suppress(OSError, ValueError):
            for entry in parent.iterdir():
                found.setdefault(folded(entry.name), []).append(entry)
        return found

    @cache
    def resolve(name: str) -> Path:
        head, tail = os.path.split(name)
        if not tail:
            return folder.resolve() / name if head == name else resolve(head)
        parent = resolve(head)
        if tail in (".", ".."):
            return parent if tail == "." else parent.parent
        matches = entries(parent).get(folded(tail), [])
        path = matches[0] if len(matches) == 1 else parent / tail
        return Path(os.path.realpath(path)) if matches and os.path.islink(path) else path  # noqa: PTH114

    def spelling(name: str) -> str:
        if name.startswith("file://"):
            return re.sub("^/(?=[A-Za-z]:)", "", unquote(urlsplit(name).path))
        return name.replace("\\", "/") if "\\" in name and not os.path.lexists(folder / name) else name

    return [str(resolve(spelling(name))) for name in names]
