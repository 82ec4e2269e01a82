"""What each column of a table is for, judged by its heading and its cells, and how those cells are read."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels.sheet import Sheet, is_audio_name
from collannot_torch.labels.spelling import folded, refuse, split_labels, suggestion
from collannot_torch.labels.vocabulary import TAGS, Label, Vocabulary

UNKNOWN = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "[]"])
NONE = frozenset("-–—")
_MARKS = frozenset("x×✓✔☑✅")
TICKS = frozenset([*_MARKS, "yes", "y", "true", "ja", "oui", "wahr", "vrai"])
CROSSES = frozenset(["no", "n", "false", "nein", "non", "falsch", "faux", "☐", *NONE])

_HEADINGS = {
    "path": "path mp3path filepath fullpath audiopath audiofile filelocation filename file",
    "folder": "folder directory dirname",
    "id": "id clipid trackid songid",
    "group": "group artistid artist artistname artistnames artists trackartist performer albumartist",
    "fold": "fold",
    "split": "split",
    "start": "start starttime startseconds starts startsec onset",
    "end": "end endtime endseconds ends endsec offset",
    "weight": "weight sampleweight",
}
STRUCTURE = {role: tuple(names.split()) for role, names in _HEADINGS.items()}
"""The headings of the columns that a table has one of at most, the preferred one first."""
ROLES = (*STRUCTURE, "category", "label", "value", "ignore")

_METADATA = re.compile(
    r"""
      (song|track|album|release|original|dis[ck])?(title|name|year|date|month|day|number|no|nr|count|total|ids?|uri)
    | song | track | album.* | artists?(sort|credit|ids?|uris?) | dis[ck] | total(tracks|discs|time)
    | sort.* | .*sort | (track)?(duration|length)(m?s|sec|seconds)? | time | (file)?size
    | bitrate.* | samplerate | bitdepth | channels
    | codec | encode[dr].* | ext(ension)? | composers? | lyricists? | arrangers? | remixers? | conductor | publisher
    | comments? | notes? | remarks? | lyrics | description | copyright | isrc | asin | barcode | catalog(ue)?(num.*|no)?
    | (mb|musicbrainz|acoustid|replaygain|rg|r128|discogs|spotify).+ | .*url | .*(added|modified|played|skipped).*
    | mtime | plays | playcount | skips | skipcount | bpm | beatsperminute | (initial)?key | error""",
    re.VERBOSE,
)
"""Headings of what is known about a file without listening, or is measured and not learnt."""
_EXPORT_METADATA = re.compile(
    r"""(record)?label | kind | type | format | media | (release)?(country|status|type) | language | script | work.*
    | grouping | movement.* | comp(ilation)? | (my|star)?rating | loved? | explicit | popularity | equalizer | location
    | volumeadjustment | datasource | artpath | artwork | cover""",
    re.VERBOSE,
)
"""Headings that mean metadata only in a player's export, a table with two such columns besides title and album."""
_CLASSES = re.compile(r"(genre|style|mood|instrument|tag|label|class|category|cluster|quadrant|decade)(s|id)?")
_RATINGS = re.compile(r"(mean|avg)?(valence|arousal|energy|tension|dominance|danceability|rating|score)(mean|avg)?")
_PLURALS = ("genres", "styles", "moods", "instruments")
_NUMBER = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{3}})+)([{mark}]\d*)?(?<=[\d{mark}])(e[+-]?\d+)?")
    for mark, other in (".,", ",.")
}
_BOUNDS = [
    re.compile(rf"(t|seg|segment|clip|excerpt|time)?({words})(time|at)?(m?s|sec|seconds)?")
    for words in ("start|begin|from", "end|stop|to")
]
"""Other headings that may mean the start and the end of a stretch, but perhaps not in seconds or not of this file."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}.*")
_NUMERIC_ROLES = ("value", "label", "start", "end", "weight")
_ENOUGH_TO_JUDGE = 100
_MOST_CLASS_NUMBERS = 20


def heading_key(heading: str) -> str:
    """Return a heading's letters and digits in lower case, so that `Artist Name` and `%artist_name%` are one."""
    return re.sub(r"[\W_]+", "", folded(heading))


@dataclass(frozen=True)
class Choices:
    """What the user has said about columns, by `heading_key`."""

    roles: Mapping[str, str]
    """The role is empty for a column that was only named."""

    @classmethod
    def parse(cls, columns: Iterable[str]) -> "Choices":
        """Read `NAME`, which picks a column to learn, and `NAME=ROLE`. Commas may join several."""
        roles = {}
        for choice in (part.strip() for text in columns for part in text.split(",") if part.strip()):
            name, _, role = choice.rpartition("=") if "=" in choice else (choice, "", "")
            if (role := folded(role)) not in ("", *ROLES):
                raise CollannotError(f"{role!r} is no role of a column{suggestion(role, ROLES)}: {', '.join(ROLES)}")
            roles[heading_key(name)] = role
        return cls(roles)

    def names_songs(self, heading: str) -> bool:
        key = heading_key(heading)
        return key in STRUCTURE["path"] + STRUCTURE["id"] or self.roles.get(key) in ("path", "id")

    def role(self, heading: str) -> str | None:
        """Return the role chosen for a column, or for the category in its heading; None if it was not mentioned."""
        category, label = label_of(heading)
        shared = self.roles.get(heading_key(category)) if label != heading else None
        return self.roles.get(heading_key(heading), shared if shared in ("", "ignore") else None)


@dataclass(eq=False)
class Cells:
    """One column of a sheet."""

    sheet: Sheet
    heading: str
    cells: Sequence[str]
    decimal_mark: str = ""
    """The mark that settles numbers such as `1,234`, if the table shows which it uses."""

    @cached_property
    def key(self) -> str:
        return heading_key(self.heading)

    @cached_property
    def uses(self) -> Counter[str]:
        """The number of times that each known cell occurs."""
        return Counter({cell: count for cell, count in Counter(self.cells).items() if cell not in UNKNOWN})

    @cached_property
    def readings(self) -> dict[str, dict[str, float]]:
        """For each cell that is a number, its value under each decimal mark with which it can be read."""
        return {cell: readings for cell in self.uses if (readings := _readings(cell))}

    @cached_property
    def flags(self) -> dict[str, float]:
        """The cells that say yes or no, as 1 and 0."""
        words = {cell: float(word in TICKS) for cell in self.uses if (word := _word(cell)) in TICKS or word in CROSSES}
        numbers = {cell: {*readings.values()} for cell, readings in self.readings.items()}
        return words | {cell: max(found) for cell, found in numbers.items() if found in ({0}, {1}) and "%" not in cell}

    @cached_property
    def is_binary(self) -> bool:
        return self.share(self.flags) == 1

    @cached_property
    def has_marks(self) -> bool:
        """Whether some cell is a tick such as `x`, which has no opposite but an empty cell."""
        return any(_word(cell) in _MARKS for cell in self.uses)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most cells are numbers. The others are then mistakes."""
        return self.share(self.readings) > 0.5

    @cached_property
    def has_audio_names(self) -> bool:
        return self.share(filter(is_audio_name, self.uses)) > 0.5

    @cached_property
    def names_label(self) -> bool:
        """Whether the heading has the form `category.label`."""
        return label_of(self.heading)[1] != self.heading

    @cached_property
    def has_fractions(self) -> bool:
        return any(number % 1 for readings in self.readings.values() for number in readings.values())

    def share(self, cells: Iterable[str]) -> float:
        """Return the share of the known cells that are among the given ones."""
        return sum(self.uses[cell] for cell in cells) / max(self.uses.total(), 1)

    def numbers(self) -> np.ndarray:
        """Return the cells as numbers, with NaN where they are unknown."""
        numbers = dict.fromkeys(NONE, np.nan) | {cell: self._number(cell) for cell in self.readings}
        return self._mapped(numbers, f"a number; correct it, or choose {self.choice('category', 'ignore')}")

    def seconds(self) -> np.ndarray:
        """Return times that are given in seconds, as `m:ss` or as `h:mm:ss`, with NaN where they are unknown."""
        times = {cell: self._number(cell) for cell in self.readings}
        for cell in self.uses:
            if re.fullmatch(r"\d+(:\d\d){1,2}([.,]\d+)?", cell):
                parts = reversed(cell.replace(",", ".").split(":"))
                times[cell] = sum(float(part) * 60**power for power, part in enumerate(parts))
        return self._mapped(times, "a time in seconds or m:ss")

    def targets(self, blank: float) -> np.ndarray:
        """Return ticks, 0 and 1, or soft labels as numbers from 0 to 1. An empty cell is `blank`."""
        numbers = {cell: self._number(cell) for cell in self.readings}
        soft = {cell: number for cell, number in numbers.items() if 0 <= number <= 1}
        expected = "from 0 to 1" if self.names_label or self.has_fractions else "0 or 1"
        advice = f"correct it, or choose {self.choice('value', 'category')}"
        return self._mapped({"": blank} | soft | self.flags, f"{expected}; {advice}")

    def lists(self, category: str, vocabulary: Vocabulary | None) -> Iterable[tuple[int, str, list[str]]]:
        """Yield the row, the category and the labels of each cell that is known."""
        parts = {cell: _labels(cell, category, vocabulary) for cell in self.uses}
        alone = {folded(label) for labels in parts.values() for label in labels}
        listed = {}
        for cell, labels in parts.items():
            # Players join labels with a spaced slash, but some labels have one in their own name.
            joined = {label for label in labels if " / " in label and {*map(folded, label.split(" / "))} <= alone}
            if labels:
                listed[cell] = sorted(
                    {*labels, *(part for label in joined for part in label.split(" / "))} - joined - NONE
                )
        return ((row, category, listed[cell]) for row, cell in enumerate(self.cells) if cell in listed)

    def name(self, vocabulary: Vocabulary | None) -> str:
        """Return the name of the category or value that the column fills, in the singular for `genres` and the like."""
        declared = vocabulary is not None and vocabulary.find_category(self.heading) is not None
        return self.heading[:-1] if self.key in _PLURALS and self.heading[-1] in "sS" and not declared else self.heading

    def declared_role(self, vocabulary: Vocabulary | None) -> str:
        """Return `category` or `value` if the vocabulary has one of this name, and otherwise nothing."""
        if vocabulary is not None and vocabulary.find_category(self.name(vocabulary)) is not None:
            return "category"
        return "value" if vocabulary is not None and vocabulary.find_value(self.heading) is not None else ""

    def choice(self, *roles: str) -> str:
        return "the columns " + " or ".join(f"`{self.heading}={role}`" for role in roles)

    def refusal(self, cause: str, *roles: str) -> CollannotError:
        return CollannotError(f"{self.sheet.path}: {self.heading} {cause}; choose {self.choice(*roles)}")

    def _number(self, cell: str) -> float:
        readings = self.readings[cell]
        if len({*readings.values()}) == 1:
            return next(iter(readings.values()))
        if not self.decimal_mark and "," in cell and self.sheet.separator != ";":
            cause = f"{self.heading} is {cell!r}, which may be {readings['.']:g} or {readings[',']:g}"
            raise CollannotError(f"{self.sheet.where(self.cells.index(cell))}: {cause}; write it with a decimal point")
        return readings[self.decimal_mark or ("," if "," in cell else ".")]

    def _mapped(self, meanings: Mapping[str, float], expected: str) -> np.ndarray:
        if odd := self.uses.keys() - meanings.keys():
            rows = ((row, cell) for row, cell in enumerate(self.cells) if cell in odd)
            refuse([f"{self.sheet.where(row)}: {self.heading} is {cell!r}, not {expected}" for row, cell in rows])
        return np.array([meanings.get(cell, np.nan) for cell in self.cells])


def label_of(heading: str) -> Label:
    """Return the category and label of a column headed `genre.rock`, `genre---rock` or `rock`."""
    named = re.fullmatch(r"(.+?)\s*---\s*(.+)", heading) or re.fullmatch(r"([^.]*[^.\s])\.([^.\s].*)", heading)
    return (named[1], named[2]) if named else (TAGS, heading)


def assign_roles(columns: Sequence[Cells], choices: Choices, vocabulary: Vocabulary | None) -> list[tuple[str, str]]:
    """Return each column's role, and for an ignored one the reason. Raise an error where a column is ambiguous."""
    roles = {column.heading: (role, "as chosen") for column in columns if (role := choices.role(column.heading))}
    is_picking = "" in choices.roles.values()
    picked = {column.heading for column in columns if choices.role(column.heading) == ""}
    for column in (column for column in columns if column.heading not in roles):
        if role := column.declared_role(vocabulary):
            roles[column.heading] = (
                (role, "") if column.heading in picked or not is_picking else ("ignore", "not chosen")
            )
    _assign_structure([column for column in columns if column.heading not in picked], roles, is_picking)
    others = [column.key for column in columns if column.heading not in roles]
    is_export = sum(bool(_METADATA.fullmatch(key)) and key not in ("title", "album", "albumid") for key in others) > 1
    for column in (column for column in columns if column.heading not in roles):
        if is_picking and column.heading not in picked:
            roles[column.heading] = "ignore", "not chosen"
        elif column.heading not in picked and _is_metadata(column, is_export):
            roles[column.heading] = "ignore", "metadata"

    free = [column for column in columns if column.heading not in roles]
    numeric = [c for c in columns if c.is_numeric and roles.get(c.heading, ("value",))[0] in _NUMERIC_ROLES]
    marks = {mark for column in numeric for read in column.readings.values() if len(read) == 1 for mark in read}
    for column in columns:
        column.decimal_mark = next(iter(marks)) if len(marks) == 1 else ""
    flags = sum(column.is_binary and not column.uses.keys() <= NONE for column in free)
    categories = sum(role == "category" for role, _ in roles.values())
    is_flag_table = 2 * flags > categories + sum(bool(column.uses) for column in free)
    has_ratings = any(column.is_numeric and column.has_fractions and not column.names_label for column in free)
    for column in free:
        roles[column.heading] = _role_of_cells(
            column,
            is_flag_table=is_flag_table,
            has_ratings=has_ratings,
            is_export=is_export,
            picked=column.heading in picked,
        )
    return [roles[column.heading] for column in columns]


def _assign_structure(columns: Sequence[Cells], roles: dict[str, tuple[str, str]], is_picking: bool) -> None:
    """Give each role of `STRUCTURE` to one column, unless the user has, and ignore the other columns of its kind."""

    def holder(role: str) -> Cells | None:
        return next((column for column in columns if roles.get(column.heading, ("",))[0] == role), None)

    for role, keys in STRUCTURE.items():
        named = [column for key in keys for column in columns if column.key == key and column.heading not in roles]
        if role == "path":
            files = [c for c in (*named, *columns) if c.heading not in roles and c.has_audio_names]
            if files and named and named[0].key == "path" and named[0] not in files and not holder("path"):
                roles[named.pop(0).heading] = "folder", ""  # Some tag editors export the folder as `Path`.
            named = [*files[:1], *named]
        for column in sorted(named, key=lambda column: not column.uses):
            other = holder(role)
            roles.setdefault(column.heading, ("ignore", f"{other.heading} is the {role}") if other else (role, ""))
    if (folder := holder("folder")) and not holder("path"):
        roles[folder.heading] = "ignore", "metadata"
    free = [column for column in columns if column.heading not in roles and column.is_numeric and not column.is_binary]
    first, last = (
        holder(role) or next((column for column in free if pattern.fullmatch(column.key)), None)
        for role, pattern in zip(("start", "end"), _BOUNDS, strict=True)
    )
    if first and last and (first in free or last in free) and not is_picking:
        choice = f"`{first.heading}=start,{last.heading}=end` if they are seconds into the file"
        raise CollannotError(
            f"{first.sheet.path}: {first.heading} and {last.heading} may bound a stretch; choose the columns {choice}, "
            "and otherwise the role `value` or `ignore` for each"
        )
    if (start := holder("start")) and not holder("end"):
        raise start.refusal("begins a stretch, but no column `end` ends it", "category", "value", "ignore")
    if (end := holder("end")) and not holder("start"):
        raise end.refusal("ends a stretch, but no column `start` begins it", "category", "value", "ignore")


def _is_metadata(column: Cells, is_export: bool) -> bool:
    """A column of ticks may be headed by any word, such as the genre `country`, unless a player wrote it."""
    if column.names_label and column.is_numeric:
        return False
    if column.is_binary and (not is_export or column.key == "country"):
        return False
    return bool(_METADATA.fullmatch(column.key) or (is_export and _EXPORT_METADATA.fullmatch(column.key)))


def _role_of_cells(
    column: Cells, *, is_flag_table: bool, has_ratings: bool, is_export: bool, picked: bool
) -> tuple[str, str]:
    uses, answers = column.uses, set(column.flags.values())
    has_marks = column.has_marks
    if not uses:
        return "ignore", "empty"
    if column.names_label and column.share({*column.readings, *column.flags}) > 0.5:
        return "label", ""
    if _CLASSES.fullmatch(column.key) and not column.readings and "" not in column.cells:
        answers, is_flag_table, has_marks = set(), False, False
    if column.is_binary and (has_marks or (answers == {1} and "" in column.cells and not column.readings)):
        return "label", ""
    if column.is_numeric and column.has_fractions:
        return "value", ""
    if column.share(column.flags) > 0.5 and is_flag_table and not _RATINGS.fullmatch(column.key):
        return "label", ""
    if column.is_numeric and not _CLASSES.fullmatch(column.key) and not (column.is_binary and len(answers) == 2):
        if has_ratings or _RATINGS.fullmatch(column.key):
            return "value", ""
        if is_export and not picked:
            return "ignore", "whole numbers in an export"
        if column.share(column.readings) == 1 and len(uses) > _MOST_CLASS_NUMBERS:
            return "value", ""
        if column.share(column.readings) == 1 and len(uses) > 2:
            raise column.refusal("holds whole numbers, which may be ratings or classes", "value", "category", "ignore")
    if picked:
        return "category", ""
    if column.share(filter(_DATE.fullmatch, uses)) > 0.5:
        return "ignore", "dates"
    labels: Counter[str] = Counter()
    for cell, count in uses.items():
        labels.update(dict.fromkeys(split_labels(folded(cell)), count))
    if len(labels) > max(0.9 * labels.total(), 10):
        if is_export and not _CLASSES.fullmatch(column.key):
            return "ignore", "differs for nearly every song"
        if len(labels) >= _ENOUGH_TO_JUDGE:
            raise column.refusal("differs for nearly every song, so it seems to be no category", "ignore", "category")
    return "category", ""


def _word(cell: str) -> str:
    return cell.lower().rstrip("\ufe0f")


def _readings(cell: str) -> dict[str, float]:
    """Return a cell's value with a decimal point and with a decimal comma, as far as it can be read so."""
    text = folded(cell).replace("−", "-").replace("’", "'")
    text, scale = (text[:-1].rstrip(), 100) if text.endswith("%") else (text, 1)
    if not any(map(str.isdecimal, text[:3])):
        return {}
    marks = (mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))
    return {mark: float(re.sub(rf"[^\de+{mark}-]", "", text).replace(",", ".")) / scale for mark in marks}


def _labels(cell: str, category: str, vocabulary: Vocabulary | None) -> list[str]:
    """Split a cell. A comma stays in a declared label, in brackets, and in a name such as `Folk, World, & Country`."""
    if re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell):
        return [single or double for single, double in re.findall("'([^']+)'|\"([^\"]+)\"", cell)]
    labels = []
    for part in split_labels(cell.replace("\\\\", ";").replace("\\␀", ";"), ";\n\0"):
        is_declared = vocabulary is not None and vocabulary.find(category, part) is not None
        labels += [part] if is_declared or re.search(r", *(&|and )|\([^)]*,", part) else split_labels(part)
    return [label for label in labels if label not in UNKNOWN]
