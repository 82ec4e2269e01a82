"""A text file as rows of cells, however it was saved."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from collannot_torch.errors import CollannotError
from collannot_torch.labels.vocabulary import folded

LARGEST_FILE = 256 * 2**20
HEADER_WITHIN = 100
"""Lines searched for the header. Those above it are a title."""

PATH_COLUMNS = ("path", "mp3_path", "filepath", "file_path", "filename", "file_name", "file")
ID_COLUMNS = ("id", "clip_id", "track_id", "song_id")


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: list[str] | None
    """None if no line names a song column. The separator is then the tab."""
    rows: list[list[str]]
    """Cells without the spaces around them. No row is empty."""
    lines: list[int]
    """Where each row starts, from 1."""

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"


def read_text(path: Path) -> str:
    """The text of a UTF-8 or UTF-16 file, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise CollannotError(f"{path}: {error.strerror}") from error
    if len(data) > LARGEST_FILE:
        raise CollannotError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        advice = "from a spreadsheet, save it as CSV UTF-8"
        raise CollannotError(f"{path}, line {line}: not UTF-8 or UTF-16 text; {advice}") from error


def read_sheet(path: Path) -> Sheet:
    text = io.StringIO(read_text(path), newline=None)
    skipped, separator, header = _find_header(text)
    if header is None:
        text.seek(0)
    sheet = Sheet(path, header, [], [])
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    heading, line = trimmed(header or []), skipped + 1
    try:
        for row in reader:
            cells, end = list(map(str.strip, row)), skipped + reader.line_num
            if end > line and any("\n" in cell and cell.count(separator) >= len(heading) - 1 for cell in cells):
                raise csv.Error("a quotation mark is not closed")
            filled = trimmed(cells)
            if filled and filled != heading and not (len(filled) == 1 and filled[0].startswith("#")):
                sheet.rows.append(cells)
                sheet.lines.append(line)
            line = end + 1
    except csv.Error as error:
        raise CollannotError(f"{path}, line {line}: {error}") from error
    return sheet


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def column_name(cell: str) -> str:
    return folded(cell.lstrip("#")).replace(" ", "_")


def is_file_name(cell: str) -> bool:
    return re.search(r"\.[^\W\d]\w{1,3}$", cell) is not None


def _find_header(text: Iterator[str]) -> tuple[int, str, list[str] | None]:
    """Read up to the first line with a song column and another. Gives its number, its separator and its cells."""
    for number, line in enumerate(islice(text, HEADER_WITHIN), 1):
        start = line[: csv.field_size_limit()]
        for separator in "\t,;|":
            cells = [cell.strip() for cell in next(csv.reader([start], delimiter=separator, skipinitialspace=True))]
            names_songs = any(column_name(cell) in PATH_COLUMNS + ID_COLUMNS for cell in cells)
            if names_songs and sum(map(bool, cells)) > 1 and not is_file_name(cells[0]):
                return number, separator, cells
    return 0, "\t", None
