"""The forms that label tables take, each read into a `Source`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path

from collannot_torch.audio.files import find_audio
from collannot_torch.errors import CollannotError
from collannot_torch.labels.sheet import ID_COLUMNS, PATH_COLUMNS, Sheet, column_name, is_file_name, read_sheet, trimmed
from collannot_torch.labels.song_paths import resolve_paths
from collannot_torch.labels.spelling import refuse
from collannot_torch.labels.vocabulary import TAGS, Label, Vocabulary, folded

GROUP_COLUMNS = ("group", "artist", "artist_id")
NOT_CATEGORIES = {*PATH_COLUMNS, *ID_COLUMNS, *GROUP_COLUMNS, "fold", "split", "title", "album", "album_id"}

UNKNOWN = {"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
NONE = {"-", "–", "—"}

Columns = dict[str, Sequence[str]]


@dataclass
class Source:
    """What one file or folder says, row by row and in its own spelling. A song may have several rows."""

    songs: list[str]
    is_audio: bool
    where: Callable[[int], str]
    """Names a row in a message."""
    additive: bool = False
    """A song's rows each add labels. Otherwise each is complete, and they have to agree."""
    about: Columns = field(default_factory=dict)
    """The `group`, `fold` and `split` cells, where there are such columns."""
    present: dict[Label, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The rows that have each label."""
    answered: dict[Label, list[int]] = field(default_factory=dict)
    """For a label with a 0/1 column, the rows that say whether they have it."""
    filled: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The rows that list all their labels of a category."""
    headings: dict[str, str] = field(default_factory=dict)
    """Categories are in lower case above. Here is each that the header names, as it is written there."""

    def add_heading(self, written: str) -> str:
        """Returns the category."""
        heading = " ".join(written.split())
        self.headings.setdefault(heading.lower(), heading)
        return heading.lower()

    def add_lists(self, lists: Iterable[tuple[int, str, Iterable[str]]]) -> None:
        """Take `(row, category, all its labels)`."""
        for row, category, labels in lists:
            self.filled[category].append(row)
            for label in labels:
                self.present[category, label].append(row)


def read_source(path: Path, vocabulary: Vocabulary | None) -> Source:
    if path.is_dir():
        return _from_folders(path)
    sheet = read_sheet(path)
    if not sheet.rows:
        raise CollannotError(f"{path} lists no songs")
    return _from_mirex(sheet) if sheet.header is None else _from_columns(sheet, sheet.header, vocabulary)


def _from_folders(root: Path) -> Source:
    """`root/label/**/song`, as in GTZAN."""
    files = [Path(name).relative_to(root) for name in find_audio([root])]
    if len({file.parts[0] for file in files if len(file.parts) > 1}) < 2:
        raise CollannotError(f"{root} is a folder, so it needs a subfolder of audio for each of two or more labels")
    refuse([f"{root / file} is in no label's folder" for file in files if len(file.parts) == 1])
    source = Source(resolve_paths(list(map(str, files)), root), True, lambda row: str(root / files[row]), additive=True)
    source.add_lists((row, TAGS, file.parts[:1]) for row, file in enumerate(files))
    return source


def _from_mirex(sheet: Sheet) -> Source:
    """Lines of `path<TAB>tag` with no header. Names without a file extension are ids."""
    sheet = replace(sheet, rows=list(map(trimmed, sheet.rows)))
    first = next((row for row, cells in enumerate(sheet.rows) if len(cells) > 1), None)
    if first is None or len(sheet.rows[first]) > 2:
        expected = "a header with `path` or `id` and a column per category, or lines of path<TAB>tag"
        raise CollannotError(
            f"{sheet.where(first or 0)}: expected {expected}; found {sheet.rows[first or 0][0][:60]!r}"
        )
    sheet = replace(sheet, rows=sheet.rows[first:], lines=sheet.lines[first:])
    odd = (row for row, cells in enumerate(sheet.rows) if len(cells) != 2 or not cells[0])
    refuse([f"{sheet.where(row)}: expected path<TAB>tag" for row in odd])
    names = [name for name, _ in sheet.rows]
    is_audio = any(map(is_file_name, names))
    source = Source(
        resolve_paths(names, sheet.path.parent) if is_audio else names, is_audio, sheet.where, additive=True
    )
    source.add_lists(_listed(TAGS, [tag for _, tag in sheet.rows]))
    return source


def _from_columns(sheet: Sheet, header: list[str], vocabulary: Vocabulary | None) -> Source:
    """A row per song under a header: with a column per category, 0/1 columns, or MTG-Jamendo's tags."""
    last = len(trimmed(header)) - 1
    is_jamendo = folded(header[last]) == TAGS and any("---" in cells[last] for cells in sheet.rows if cells[last:])
    rows = [[*cells[:last], ";".join(cells[last:])] for cells in sheet.rows] if is_jamendo else sheet.rows
    columns = _columns(sheet, header, rows)
    source = _songs(sheet, {column_name(name): cells for name, cells in columns.items()})
    columns = {name: cells for name, cells in columns.items() if column_name(name) not in NOT_CATEGORIES}
    if is_jamendo:
        tagged = ((row, *_with_category(tag)) for row, _, tags in _listed(TAGS, columns[header[last]]) for tag in tags)
        source.add_lists((row, category, [label]) for row, category, label in sorted(tagged, key=itemgetter(1)))
        return source
    for name in _flag_columns(columns, vocabulary):
        _add_flags(source, name, columns.pop(name))
    source.additive = [folded(name) for name in columns] in (["tag"], ["label"])
    for name, cells in columns.items():
        source.add_lists(_listed(source.add_heading(name), cells))
    return source


def _columns(sheet: Sheet, header: list[str], rows: list[list[str]]) -> Columns:
    """Cells by column. Unnamed columns may only be empty or number the rows.

    A row wider than both the header and the other rows has shifted, even if only an empty cell sticks out.
    """
    width = max(len(header), min(map(len, rows)))
    advice = "a cell that holds the separator needs quotation marks"
    long = (row for row, cells in enumerate(rows) if len(cells) > width or any(cells[len(header) :]))
    refuse([f"{sheet.where(row)}: {len(rows[row])} cells under a header of {len(header)}; {advice}" for row in long])
    columns: Columns = {}
    seen = set()
    padded = (cells[: len(header)] + [""] * (len(header) - len(cells)) for cells in rows)
    for number, (name, cells) in enumerate(zip(header, zip(*padded, strict=True), strict=True), 1):
        if not name or name.startswith("Unnamed: "):
            stray = (row for row, cell in enumerate(cells) if cell and not cell.isdecimal())
            refuse([f"{sheet.where(row)}: column {number} has {cells[row]!r} but no name" for row in stray])
        elif folded(name) in seen:
            raise CollannotError(f"{sheet.path}: two columns are called {name!r}")
        else:
            seen.add(folded(name))
            columns[name] = cells
    return columns


def _songs(sheet: Sheet, columns: Columns) -> Source:
    key = next(name for name in ("path", "id", *PATH_COLUMNS, *ID_COLUMNS) if name in columns)
    names = list(columns[key])
    refuse([f"{sheet.where(row)}: the {key} is empty" for row, name in enumerate(names) if not name])
    is_audio = key in PATH_COLUMNS
    source = Source(resolve_paths(names, sheet.path.parent) if is_audio else names, is_audio, sheet.where)
    for role, choices in {"group": GROUP_COLUMNS, "fold": ("fold",), "split": ("split",)}.items():
        if name := next((name for name in choices if name in columns), None):
            source.about[role] = ["" if cell in UNKNOWN else folded(cell) for cell in columns[name]]
    return source


def _listed(category: str, cells: Sequence[str]) -> Iterable[tuple[int, str, Collection[str]]]:
    """The labels of each cell that is not unknown. A line break in a cell separates them as `;` does."""
    parts = {cell: {" ".join(part.split()) for part in re.split("[;\n]", cell)} - UNKNOWN for cell in set(cells)}
    labels = {cell: sorted(found - NONE) for cell, found in parts.items() if found}
    return ((row, category, labels[cell]) for row, cell in enumerate(cells) if cell in labels)


def _flag_columns(columns: Columns, vocabulary: Vocabulary | None) -> list[str]:
    """The 0/1 columns, if most columns are such. In other tables 0 and 1 are labels like any other."""
    free = [name for name in columns if vocabulary is None or vocabulary.find_category(name) is None]
    shares = {name: _share_of_flags(columns[name]) for name in free}
    if 2 * sum(share == 1 for share in shares.values()) <= len(columns):
        return []
    return [name for name, share in shares.items() if share > 0.5]


def _share_of_flags(cells: Sequence[str]) -> float:
    uses = {cell: count for cell, count in Counter(cells).items() if cell not in UNKNOWN}
    return sum(count for cell, count in uses.items() if _flag(cell) is not None) / max(sum(uses.values()), 1)


def _flag(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return {"false": False, "true": True}.get(cell.lower())


def _add_flags(source: Source, name: str, cells: Sequence[str]) -> None:
    flags = {cell: _flag(cell) for cell in set(cells) - UNKNOWN}
    if odd := {cell for cell, flag in flags.items() if flag is None}:
        refuse([f"{source.where(row)}: {name} is {c!r}, not 0 or 1" for row, c in enumerate(cells) if c in odd])
    label = _with_category(" ".join(name.split()))
    source.add_heading(name.rpartition("---")[0] or TAGS)
    source.answered[label] = [row for row, cell in enumerate(cells) if cell in flags]
    source.present[label] = [row for row in source.answered[label] if flags[cells[row]]]


def _with_category(tag: str) -> Label:
    category, _, label = tag.rpartition("---")
    return category.strip().lower() or TAGS, label.strip()
