"""The forms that label tables take, each read into a `Source`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import numpy as np

from collannot_torch.audio.files import find_audio, open_audio
from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.labels.columns import UNKNOWN, Cells, Choices, assign_roles, heading_key, label_of
from collannot_torch.labels.sheet import Sheet, read_sheet, resolve_paths, trimmed
from collannot_torch.labels.spelling import folded, merge_spellings, refuse, some, spelling_key
from collannot_torch.labels.table import WHOLE, Column, row_key
from collannot_torch.labels.vocabulary import TAGS, Label, Vocabulary

_SAMPLED_FOLDERS = 12


@dataclass
class Source:
    """What one file or folder says, row by row and in its own spelling. A song may have several rows."""

    path: Path
    songs: list[str]
    is_audio: bool
    where: Callable[[int], str]
    """Names a row in a message."""
    aliases: list[Sequence[str]] = field(default_factory=list)
    """The cells of the id and path columns."""
    stretches: list[tuple[float, float]] | None = None
    additive: bool = False
    """A song's rows each add labels. Otherwise each is complete, and they have to agree."""
    absent_is_negative: bool = False
    about: dict[str, Sequence[str]] = field(default_factory=dict)
    """The `group`, `fold`, `split` and `weight` cells, where there are such columns."""
    present: dict[Label, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The rows that list each label."""
    filled: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The rows that list all their labels of a category."""
    targets: dict[Label, np.ndarray] = field(default_factory=dict)
    """For a label with a column of its own, each row's number from 0 to 1, or NaN."""
    values: dict[str, np.ndarray] = field(default_factory=dict)
    categories: list[str] = field(default_factory=list)
    """The categories' names in the order of their columns."""
    headings: list[str] = field(default_factory=list)
    """The names by which the user can choose columns."""
    columns: list[Column] = field(default_factory=list)

    @cached_property
    def keys(self) -> list[str]:
        return list(map(row_key, self.songs, self.stretches)) if self.stretches else self.songs

    def holders(self) -> dict[Label, Sequence[int]]:
        """Return the rows that have each label at all, whether they list it or give it a number above 0."""
        rows = {label: np.flatnonzero(column > 0).tolist() for label, column in self.targets.items()}
        return {
            label: found
            for label in (*self.present, *rows)
            if (found := self.present.get(label, []) + rows.get(label, []))
        }

    def add_lists(self, lists: Iterable[tuple[int, str, Iterable[str]]]) -> None:
        """Take a row, a category and all of the row's labels in it."""
        for row, category, labels in lists:
            self.filled[category].append(row)
            for label in labels:
                self.present[category, label].append(row)

    def note(self, name: str, role: str, detail: str = "") -> None:
        self.columns.append(Column(str(self.path), name, role, detail))


def read_source(
    path: Path, vocabulary: Vocabulary | None, choices: Choices, audio_folder: Path | None = None
) -> Source:
    if path.is_dir():
        return _from_folders(path, vocabulary, choices)
    sheet = read_sheet(path, choices.names_songs)
    if not sheet.rows:
        raise CollannotError(f"{path} lists no songs")
    if sheet.header is None:
        source = _from_mirex(sheet, vocabulary, audio_folder or path.parent)
    else:
        source = _from_columns(sheet, sheet.header, vocabulary, choices, audio_folder or path.parent)
    if sheet.code_page:
        example = next(
            (cell for cells in (*sheet.rows, sheet.header or []) for cell in cells if not cell.isascii()), ""
        )
        source.note("(text)", f"code page {sheet.code_page}", f"if {example!r} is misspelt, save the file as CSV UTF-8")
    return source


def _from_folders(root: Path, vocabulary: Vocabulary | None, choices: Choices) -> Source:
    """Read `root/label/song`, as in GTZAN. Each level of folders is a column, `folder1`, `folder2` and so on."""
    files = [Path(name).relative_to(root) for name in find_audio([root])]
    if len({file.parts[0] for file in files if len(file.parts) > 1}) < 2:
        raise CollannotError(f"{root} is a folder, so it needs a subfolder of audio for each of two or more labels")
    refuse([f"{root / file} is in no label's folder" for file in files if len(file.parts) == 1])
    levels = [f"folder{level}" for level in range(1, max(len(file.parts) for file in files))]
    if not choices.roles.keys() & levels:
        nested = [file for file in files if len(file.parts) > 2]
        if 2 * len(nested) > len(files) or _is_sorted_by_artist(root, files):
            example = nested[0] if 2 * len(nested) > len(files) else files[0]
            raise CollannotError(
                f"{root} seems to be sorted by artist or album, not by label, as in {example}. If {example.parts[0]!r} "
                "is a label, choose the columns `folder1`, with `folder2=group` if artists come next"
            )
        choices = Choices({"folder1": ""})
    roles = {level: choices.roles.get(level, "ignore") or "category" for level in levels}
    learnt = [level for level in levels if roles[level] == "category"]
    roles = {TAGS if [level] == learnt else level: role for level, role in roles.items()}
    rows = [[file.as_posix(), *file.parts[:-1]] for file in files]
    sheet = Sheet(root, ["path", *roles], rows, list(range(1, len(rows) + 1)))
    source = _from_columns(sheet, ["path", *roles], vocabulary, Choices(roles), root, split_cells=False)
    return replace(source, where=lambda row: str(root / files[row]), additive=True, headings=levels)


def _is_sorted_by_artist(root: Path, files: Sequence[Path]) -> bool:
    """Return whether most of a sample of the top folders bear the name of the artist or album in their first file."""
    from collannot_torch.audio.container import open_container

    sample = list({file.parts[0]: file for file in files}.items())[:_SAMPLED_FOLDERS]
    matches = 0
    for folder, file in sample:
        with suppress(AudioError, UnicodeError), open_audio(root / file) as audio, open_container(audio) as container:
            tags = [tag for holder in (container, *container.streams) for tag in holder.metadata.items()]
            names = [spelling_key(name) for tag, name in tags if heading_key(tag) in ("artist", "albumartist", "album")]
            matches += any(name == spelling_key(part) for name in names for part in (folder, *folder.split(" - ")))
    return 2 * matches > len(sample)


def _from_mirex(sheet: Sheet, vocabulary: Vocabulary | None, folder: Path) -> Source:
    """Read lines of `path<TAB>tag` with no header. Names without a file extension are ids."""
    sheet = replace(sheet, rows=list(map(trimmed, sheet.rows)))
    first = next((row for row, cells in enumerate(sheet.rows) if len(cells) > 1), None)
    if first is None or len(sheet.rows[first]) > 2:
        expected = "a header with `path` or `id` and a column per category, or lines of path<TAB>tag"
        found = f"found {' '.join(sheet.rows[first or 0])[:60]!r}"
        advice = "if the songs' column has another name, choose the columns `NAME=path` or `NAME=id`"
        raise CollannotError(f"{sheet.where(first or 0)}: expected {expected}; {found}; {advice}")
    sheet = replace(sheet, rows=sheet.rows[first:], lines=sheet.lines[first:])
    odd = (row for row, cells in enumerate(sheet.rows) if len(cells) != 2 or not cells[0])
    refuse([f"{sheet.where(row)}: expected path<TAB>tag" for row in odd])
    is_audio = any(re.search(r"\.[^\W\d]\w{1,3}$", name) for name, _ in sheet.rows)
    header = ["path" if is_audio else "id", TAGS]
    return replace(_from_columns(sheet, header, vocabulary, Choices({TAGS: "category"}), folder), additive=True)


def _from_columns(
    sheet: Sheet,
    header: list[str],
    vocabulary: Vocabulary | None,
    choices: Choices,
    folder: Path,
    split_cells: bool = True,
) -> Source:
    """Read a row for each song under a header. In MTG-Jamendo's form, the last column runs on with `genre---rock`."""
    last = len(trimmed(header)) - 1
    is_jamendo = folded(header[last]) == TAGS and any("---" in cells[last] for cells in sheet.rows if cells[last:])
    rows = [[*cells[:last], ";".join(cells[last:])] for cells in sheet.rows] if is_jamendo else sheet.rows
    columns = _columns(sheet, header, rows)
    roles = assign_roles(columns, Choices({TAGS: "category"}) if is_jamendo else choices, vocabulary)
    by_role = {role: column for column, (role, _) in zip(columns, roles, strict=True)}
    source = _songs(sheet, by_role, folder, is_jamendo)
    labels = [column for column, (role, _) in zip(columns, roles, strict=True) if role == "label"]
    for column, (role, reason) in zip(columns, roles, strict=True):
        name = column.name(vocabulary)
        if role == "category" and is_jamendo:
            tagged = ((row, *label_of(tag)) for row, _, tags in column.lists(TAGS, None) for tag in tags)
            chosen = (
                tag for tag in sorted(tagged, key=itemgetter(1)) if not choices.roles or choices.role(tag[1]) == ""
            )
            source.add_lists((row, category, [label]) for row, category, label in chosen)
            source.categories += source.filled
            source.absent_is_negative = True
            for category in source.filled:
                source.note(category, "category", "an absent tag is negative")
        elif role == "category":
            whole = ((row, name, [cell]) for row, cell in enumerate(column.cells) if cell)
            source.add_lists(column.lists(name, vocabulary) if split_cells else whole)
            source.categories.append(name)
            uses = {label: len(rows) for (category, label), rows in source.present.items() if category == name}
            found = list(dict.fromkeys(merge_spellings(uses).values()))
            source.note(column.heading, role, f"{len(found):,} label{'s' * (len(found) != 1)} ({some(found, 5)})")
        elif role == "value":
            numbers = source.values[name] = column.numbers()
            seen = numbers[~np.isnan(numbers)]
            source.note(column.heading, role, f"from {seen.min():g} to {seen.max():g}" if seen.size else "")
        elif role == "label" and column is labels[0]:
            _add_labels(source, labels)
        elif role != "label":
            source.note(column.heading, "ignored" if role == "ignore" else role, reason * (role == "ignore"))
    learnt = [column.key for column, (role, _) in zip(columns, roles, strict=True) if role in ("category", "label")]
    source.headings = [*header, *source.categories]
    source.additive = learnt in (["tag"], ["label"])
    return source


def _columns(sheet: Sheet, header: list[str], rows: list[list[str]]) -> list[Cells]:
    """Turn rows into columns. Unnamed columns may only be empty or number the rows.

    A row wider than both the header and the other rows has shifted, even if only an empty cell sticks out.
    """
    width = max(len(header), min(map(len, rows)))
    advice = "a cell that holds the separator needs quotation marks"
    long = (row for row, cells in enumerate(rows) if len(cells) > width or any(cells[len(header) :]))
    refuse([f"{sheet.where(row)}: {len(rows[row])} cells under a header of {len(header)}; {advice}" for row in long])
    columns: dict[str, Cells] = {}
    padded = (cells[: len(header)] + [""] * (len(header) - len(cells)) for cells in rows)
    for number, (name, cells) in enumerate(zip(header, zip(*padded, strict=True), strict=True), 1):
        if not heading_key(name) or name.startswith("Unnamed: "):
            stray = (row for row, cell in enumerate(cells) if cell and not cell.isdecimal())
            refuse([f"{sheet.where(row)}: column {number} has {cells[row]!r} but no name" for row in stray])
        elif folded(name) in columns:
            raise CollannotError(f"{sheet.path}: two columns are called {name!r}")
        else:
            columns[folded(name)] = Cells(sheet, " ".join(name.split()), cells)
    return list(columns.values())


def _songs(sheet: Sheet, columns: dict[str, Cells], folder: Path, is_jamendo: bool) -> Source:
    """Return a source that knows its songs, and their groups, folds, splits, weights and stretches."""
    if (naming := columns.get("path") or columns.get("id")) is None:
        advice = "choose the columns `NAME=path` or `NAME=id`"
        raise CollannotError(f"{sheet.path}: no column names the songs' audio files or ids; {advice}")
    names = list(naming.cells)
    refuse([f"{sheet.where(row)}: the {naming.heading} is empty" for row, name in enumerate(names) if not name])
    if "folder" in columns and "path" in columns:
        pairs = zip(columns["folder"].cells, names, strict=True)
        names = [f"{parent}/{name}" if parent and not re.search(r"[/\\]", name) else name for parent, name in pairs]
    written = names
    if is_jamendo and not (folder / names[0]).exists() and (folder / names[0].replace(".mp3", ".low.mp3")).exists():
        names = [name.replace(".mp3", ".low.mp3") for name in names]  # MTG-Jamendo's smaller download is named so.
    is_audio = "path" in columns
    source = Source(sheet.path, resolve_paths(names, folder) if is_audio else names, is_audio, sheet.where)
    source.aliases = [*([columns["id"].cells] if "id" in columns else []), written] if is_audio else []
    for role in columns.keys() & {"group", "fold", "split"}:
        source.about[role] = ["" if cell in UNKNOWN else folded(cell) for cell in columns[role].cells]
    clips = [re.fullmatch(r"(.+)-\d+-\d+\.\w+", name) for name in names] if naming.key == "mp3path" else [None]
    if "group" not in columns and any(clips):
        source.about["group"] = [clip[1] if clip else "" for clip in clips]
        source.note("(file names)", "group", "MagnaTagATune's clips of one song stay together")
    if "weight" in columns:
        weights = np.nan_to_num(columns["weight"].numbers(), nan=1)
        refuse([f"{sheet.where(row)}: the weight is negative" for row in np.flatnonzero(weights < 0).tolist()])
        source.about["weight"] = list(map(str, weights))
    if "start" in columns:
        starts = np.nan_to_num(columns["start"].seconds(), nan=WHOLE[0])
        ends = np.nan_to_num(columns["end"].seconds(), nan=WHOLE[1], posinf=WHOLE[1])
        wrong = np.flatnonzero((starts < 0) | (ends <= starts)).tolist()
        refuse([f"{sheet.where(row)}: no stretch runs from {starts[row]:g} s to {ends[row]:g} s" for row in wrong])
        source.stretches = list(zip(starts.tolist(), ends.tolist(), strict=True))
    return source


def _add_labels(source: Source, columns: Sequence[Cells]) -> None:
    """Read the columns that each speak of one label. An empty cell is a no if there is no other way to say no."""
    says_no = any(column.has_fractions or 0 in column.flags.values() for column in columns)
    headings = defaultdict(list)
    for column in columns:
        is_ticked = set(column.flags.values()) == {1} and (column.has_marks or not says_no)
        category, label = label_of(column.heading)
        source.targets[category, label] = column.targets(0 if is_ticked else np.nan)
        source.categories.append(category)
        kind = "ticks, where empty means no" if is_ticked else "soft" if column.has_fractions else "0 or 1"
        headings[category, kind].append(column.heading)
    for (category, kind), names in headings.items():
        source.note(
            some(names, 3), f"{len(names):,} labels of {category}" if names[1:] else f"label of {category}", kind
        )
