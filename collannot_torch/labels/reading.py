"""Sources in any form, checked and joined into one `LabelTable`, or into evidence for tagging."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels.checks import (
    broken_declarations,
    count_message,
    disagreements,
    missing_files,
    unknown_labels,
)
from collannot_torch.labels.columns import Choices, heading_key, label_of
from collannot_torch.labels.forms import Source, read_source
from collannot_torch.labels.sheet import is_audio_name, read_text
from collannot_torch.labels.spelling import SHOWN, folded, merge_spellings, refuse, spelling_key, suggestion
from collannot_torch.labels.table import WHOLE, Column, LabelTable
from collannot_torch.labels.vocabulary import Category, Value, Vocabulary
from collannot_torch.labels.vocabulary_files import MOST_LABELS

MOST_CELLS = 5 * 10**8
"""The limit on songs times labels."""

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}

Given = dict[str, list[str]]
"""All of one song's labels in some categories."""


def read_labels(
    paths: str | Path | Iterable[str | Path],
    vocabulary: Vocabulary | None = None,
    *,
    check_files: bool = True,
    columns: Iterable[str] = (),
    audio_folder: str | Path | None = None,
    top: int | None = None,
    absent_is_negative: bool = False,
) -> LabelTable:
    """Read one table or several, in any of the forms in docs/labels.md. Songs keep the order of their first rows.

    Without a vocabulary, the tables give it. Of several tables, each speaks only about the labels that it uses; a
    song that is in more than one has the labels of all. What is wrong is raised with its file and line.

    `columns` names the columns to learn, and `NAME=ROLE` settles what one is for. Paths are relative to `audio_folder`,
    or else to their table. `top` keeps only that many of the commonest labels. With `absent_is_negative`, no label is
    unknown.
    """
    files = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    choices = Choices.parse([columns] if isinstance(columns, str) else columns)
    lists = {file: names for file in files if files[1:] and _split_of(file) and (names := _song_list(file))}
    folder = None if audio_folder is None else Path(audio_folder)
    sources = [read_source(file, vocabulary, choices, folder) for file in files if file not in lists]
    _check_sources(sources, choices)
    are_splits = _take_splits_from_names(sources)
    problems = [problem for source in sources if check_files and not lists for problem in missing_files(source)]
    problems += [problem for source in sources for problem in disagreements(source)]
    if vocabulary is None:
        refuse(problems)
        vocabulary = _vocabulary_of(sources)
    refuse(problems + [problem for source in sources for problem in unknown_labels(source, vocabulary)])
    table = _joined(sources, vocabulary, closed=are_splits or len(sources) == 1, negative=absent_is_negative)
    if top is not None:
        ranks = np.argsort(np.argsort(-table.targets.sum(0), kind="stable"))
        table = table.with_labels(ranks < top)
    if lists:
        table = _divided(table, lists)
        listed = set(table.songs)
        for source in sources if check_files else ():
            refuse(list(missing_files(source, listed)))
    return table


def read_given(path: str | Path, vocabulary: Vocabulary, warn: Callable[[str], None]) -> dict[str, Given]:
    """Return each song's closed categories, in the vocabulary's spelling. A song is a resolved path or an id.

    A label that the vocabulary lacks is dropped with a warning, and its cell still closes the category.
    """
    source = read_source(Path(path), vocabulary, Choices({}))
    if set(source.stretches or ()) - {WHOLE}:
        raise CollannotError(f"{path} has `start` and `end`, but known labels must be those of whole songs")
    dropped = list(unknown_labels(source, vocabulary, "the model"))
    for message in dropped[:SHOWN]:
        warn(f"{message}; dropped")
    if dropped[SHOWN:]:
        warn(f"{len(dropped) - SHOWN} more labels are not in the model; dropped")

    given: dict[str, Given] = {}
    for name, rows in source.filled.items():
        if (number := vocabulary.find_category(name)) is not None:
            for row in rows:
                given.setdefault(source.songs[row], {})[vocabulary.categories[number].name] = []
    problems = list(disagreements(source))
    declared = {} if vocabulary.inferred else {category.name: category for category in vocabulary.categories}
    ticked = ((label, np.flatnonzero(column == 1).tolist()) for label, column in source.targets.items())
    found = ((vocabulary.find(*label), rows) for label, rows in (*source.present.items(), *ticked))
    for place, rows in sorted((place, rows) for place, rows in found if place is not None):
        name, label = vocabulary.labels[place]
        for row in rows:
            labels = given.setdefault(source.songs[row], {}).setdefault(name, [])
            if label not in labels:
                labels.append(label)
                if name in declared and len(labels) == declared[name].most + 1:
                    problems.append(f"{source.where(row)}: {count_message(declared[name], 'more')}")
    refuse(problems)
    if vocabulary.prerequisite is not None:
        # A player's `Kind` names a file format. Closing the category with none of its labels would silence the song.
        kind, _ = vocabulary.labels[vocabulary.place(vocabulary.prerequisite)]
        for categories in given.values():
            if not categories.get(kind, True):
                del categories[kind]
    return given


def _check_sources(sources: Sequence[Source], choices: Choices) -> None:
    headings = [name for source in sources for name in source.headings]
    for key in choices.roles.keys() - {heading_key(part) for name in headings for part in (name, label_of(name)[0])}:
        raise CollannotError(f"no table has the chosen column {key!r}{suggestion(key, headings)}")
    for source in sources:
        if not (source.holders() or any(np.isfinite(column).any() for column in source.values.values())):
            ignored = [column.name for column in source.columns if column.role == "ignored"]
            advice = f"; to learn one of {', '.join(ignored[:SHOWN])}, name it in the columns" * bool(ignored)
            raise CollannotError(f"{source.path} holds no labels{advice}")
    if len({source.is_audio for source in sources}) != 1:
        raise CollannotError("give one or more tables that all name their songs alike: by path, or by id")


def _vocabulary_of(sources: Sequence[Source]) -> Vocabulary:
    """Put categories in column order and as first written, and labels in alphabetical order and commonest spelling."""
    names = {spelling_key(name): name for source in reversed(sources) for name in reversed(source.categories)}
    uses: dict[str, Counter[str]] = {spelling_key(name): Counter() for s in sources for name in s.categories}
    for source in sources:
        for (category, label), rows in source.holders().items():
            uses[spelling_key(category)][label] += len(rows)
    labels = {key: tuple(sorted(set(merge_spellings(found).values()), key=folded)) for key, found in uses.items()}
    categories = tuple(Category(names[key], own, 0, len(own)) for key, own in labels.items() if own)
    values: dict[str, Value] = {}
    for source in sources:
        for name in source.values:
            if labels.get(spelling_key(name)):
                raise CollannotError(f"{source.path}: {name} holds numbers here, and is a category elsewhere")
            values.setdefault(spelling_key(name), Value(name, 0, 0))
    vocabulary = Vocabulary(categories, inferred=True, values=tuple(values.values()))
    if len(vocabulary) > MOST_LABELS:
        largest = max(categories, key=lambda category: len(category.labels))
        counted = f"{len(vocabulary):,} different labels, {len(largest.labels):,} of them in {largest.name}"
        raise CollannotError(f"{counted}; the limit is {MOST_LABELS:,}")
    return vocabulary


def _joined(sources: Sequence[Source], vocabulary: Vocabulary, *, closed: bool, negative: bool) -> LabelTable:
    origins: dict[str, tuple[Source, int]] = {}
    for source in sources:
        for row, key in enumerate(source.keys):
            origins.setdefault(key, (source, row))
    if len(origins) * len(vocabulary) > MOST_CELLS:
        raise CollannotError(f"{len(origins):,} songs by {len(vocabulary):,} labels; the limit is {MOST_CELLS:,} cells")
    numbers, firsts = {key: number for number, key in enumerate(origins)}, list(origins.values())
    targets = np.full((len(firsts), len(vocabulary)), np.nan, np.float32)
    values = np.full((len(firsts), len(vocabulary.values)), np.nan, np.float32)
    for source in sources:
        owners = np.array([numbers[key] for key in source.keys])
        _enter_labels(source, owners, vocabulary, targets, closed=closed)
        _enter_values(source, owners, vocabulary, values)
    _complete(targets, vocabulary)
    refuse(list(broken_declarations(targets, values, vocabulary, lambda row: firsts[row][0].where(firsts[row][1]))))
    if negative:
        np.nan_to_num(targets, copy=False)

    songs = tuple(source.songs[row] for source, row in firsts)
    stretches = [source.stretches[row] if source.stretches else WHOLE for source, row in firsts]
    folds, weights = (_one_per_row(role, _cells(sources, role)) for role in ("fold", "weight"))
    return LabelTable(
        songs,
        sources[0].is_audio,
        vocabulary,
        present=targets >= 0.5,
        known=~np.isnan(targets),
        groups=_groups(sources, songs),
        folds=_ranks(["", *(folds.get(key, "") for key in origins)])[1:] - 1 if folds else None,
        splits=_splits(sources, origins),
        soft=np.nan_to_num(targets) if ((targets > 0) & (targets < 1)).any() else None,
        values=values,
        stretches=np.array(stretches) if set(stretches) != {WHOLE} else None,
        weights=np.array([weights.get(key, 1) for key in origins], np.float32) if weights else None,
        aliases=tuple(tuple(cells[row] for cells in source.aliases) for source, row in firsts),
        columns=tuple(column for source in sources for column in source.columns),
    ).with_inferred_counts()


def _enter_labels(
    source: Source, owners: np.ndarray, vocabulary: Vocabulary, targets: np.ndarray, *, closed: bool
) -> None:
    """Write what a source says into `targets`, whose row for each of its own is in `owners`. The larger target wins.

    A filled cell denies the labels that the source lists elsewhere in that column; if `closed`, all of its category
    that have no column of their own. Where it speaks of a label that has one, it comes first.
    """
    listed = {label: place for label in source.present if (place := vocabulary.find(*label)) is not None}
    own = {label: place for label in source.targets if (place := vocabulary.find(*label)) is not None}
    spoken: dict[str, set[int]] = defaultdict(set)
    for (category, _), place in listed.items():
        spoken[category].add(place)
    for name, rows in source.filled.items():
        if closed and (number := vocabulary.find_category(name)) is not None:
            spoken[name].update(set(range(len(vocabulary))[vocabulary.spans[number]]) - set(own.values()))
        cells = np.ix_(np.unique(owners if source.absent_is_negative else owners[rows]), np.fromiter(spoken[name], int))
        targets[cells] = np.fmax(targets[cells], 0)
    for label, place in listed.items():
        targets[owners[source.present[label]], place] = 1
    for label, place in own.items():
        column = source.targets[label].astype(np.float32)
        for name, rows in source.filled.items():
            column[rows if place in spoken[name] else []] = np.nan
        np.fmax.at(targets[:, place], owners, column)


def _enter_values(source: Source, owners: np.ndarray, vocabulary: Vocabulary, values: np.ndarray) -> None:
    for name, column in source.values.items():
        rows, entered = np.flatnonzero(~np.isnan(column)), values[:, vocabulary.find_value(name)]
        wrong = rows[np.abs(column[rows]) > np.finfo(np.float32).max]
        refuse([f"{source.where(row)}: {name} is too large" for row in wrong])
        wrong = rows[np.abs(entered[owners[rows]] - column[rows].astype(np.float32)) > 0]
        refuse([f"{source.where(row)}: the same song has another {name} in an earlier table" for row in wrong])
        entered[owners[rows]] = column[rows]


def _complete(targets: np.ndarray, vocabulary: Vocabulary) -> None:
    """Add the labels that those of a song imply, and deny the unknown ones that the rules forbid."""
    for place, implied in enumerate(vocabulary.implied):
        for other in implied:
            own = targets[:, place]
            targets[:, other] = np.where((own == 1) | (own > targets[:, other]), own, targets[:, other])
    forbidden = np.zeros(targets.shape, dtype=bool)
    for place, (implied, excluded) in enumerate(zip(vocabulary.implied, vocabulary.excluded, strict=True)):
        if implied or excluded:
            forbidden[:, place] = (targets[:, list(implied)] == 0).any(1) | (targets[:, list(excluded)] == 1).any(1)
    if vocabulary.prerequisite is not None:
        met = targets[:, vocabulary.place(vocabulary.prerequisite)]
        met[np.isnan(met) & ((targets == 1) & vocabulary.dependent).any(1)] = 1
    targets[forbidden & np.isnan(targets)] = 0


def _cells(sources: Sequence[Source], role: str) -> Iterator[tuple[Source, int, str]]:
    for source in sources:
        yield from ((source, row, cell) for row, cell in enumerate(source.about.get(role, ())) if cell)


def _groups(sources: Sequence[Source], songs: Sequence[str]) -> np.ndarray:
    """Number the artists, in any spelling. A song without one is a group of its own, with all its stretches."""
    named = {source.songs[row]: cell for source, row, cell in _cells(sources, "group")}
    spellings = merge_spellings(Counter(named.values()))
    return _ranks([spellings[named[song]] if song in named else f" {song}" for song in songs])


def _splits(sources: Sequence[Source], keys: Iterable[str]) -> np.ndarray | None:
    cells = list(_cells(sources, "split"))
    refuse([f"{s.where(row)}: split {c!r} is not train, valid or test" for s, row, c in cells if c not in SPLITS])
    splits = _one_per_row("split", ((source, row, SPLITS[cell]) for source, row, cell in cells))
    return np.array([splits.get(key, "train") for key in keys]) if splits else None


def _split_of(file: Path) -> str | None:
    """Return the split that a file is named after, as `autotagging-validation.tsv` and `test_gt_mtt.tsv` are."""
    named = {SPLITS[word] for word in re.split(r"[-_.# ]", file.name.lower()) if word in SPLITS}
    return named.pop() if len(named) == 1 else None


def _take_splits_from_names(sources: Sequence[Source]) -> bool:
    """If the tables are the train, valid and test parts of one, put each in its split, and return true."""
    splits = [None if source.about.keys() & {"split", "fold"} else _split_of(source.path) for source in sources]
    if None in splits or len(set(splits)) < 2:
        return False
    for source, split in zip(sources, filter(None, splits), strict=True):
        source.about["split"] = [split] * len(source.songs)
        source.note("(file name)", "split", split)
    return True


def _song_list(file: Path) -> list[str]:
    """Return the songs of a split file, or none if the file is a label table.

    A line holds a path or an id: alone, after a row number, or before a vector of targets in brackets.
    """
    if file.suffix.lower() == ".npy":
        try:
            lines = np.load(file).astype(str).ravel().tolist()
        except (OSError, ValueError, EOFError) as error:
            raise CollannotError(f"{file} is no array of songs' names: {error}") from error
    else:
        lines = read_text(file).splitlines() if file.suffix.lower() in (".txt", ".tsv") else []
    names = []
    for line in filter(None, map(str.strip, lines)):
        first, _, second = line.partition("\t")
        if first.isdecimal() and is_audio_name(second):
            names.append(second)
        elif second.startswith("[") or (not second and (is_audio_name(first) or not re.search("[,;|]", first))):
            names.append(first)
        else:
            return []
    return names


def _divided(table: LabelTable, lists: dict[Path, list[str]]) -> LabelTable:
    """Return the songs that split files name, each in its file's split."""
    splits, whole, notes = np.full(len(table), "", dtype="U5"), replace(table, stretches=None), []
    for file, names in lists.items():
        found = whole.find_in(names)
        if missing := sorted(set(names).difference(found)):
            raise CollannotError(f"{file}: {len(missing):,} of its songs are in no table, such as {missing[0]!r}")
        rows = np.array([name is not None for name in found])
        if (twice := np.flatnonzero(rows & (splits != "") & (splits != _split_of(file)))).size:
            raise CollannotError(f"{file}: {found[twice[0]]!r} is also in the split {splits[twice[0]]}")
        splits[rows] = _split_of(file)
        notes.append(Column(str(file), "(file name)", "split", f"{_split_of(file)}, {len(set(names)):,} songs"))
    return replace(table, splits=splits, folds=None, columns=(*table.columns, *notes)).subset(splits != "")


def _one_per_row(role: str, cells: Iterable[tuple[Source, int, str]]) -> dict[str, str]:
    values: dict[str, str] = {}
    for source, row, cell in cells:
        if (earlier := values.setdefault(source.keys[row], cell)) != cell:
            raise CollannotError(f"{source.where(row)}: this song is in {role} {cell}, and before in {role} {earlier}")
    return values


def _ranks(names: Sequence[str]) -> np.ndarray:
    """Number names from 0, in an order that does not depend on theirs and that puts 2 before 10."""
    ranks = {name: rank for rank, name in enumerate(sorted(set(names), key=lambda name: (len(name), name)))}
    return np.array([ranks[name] for name in names])
