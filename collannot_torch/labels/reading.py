"""Sources in any form, checked and joined into one `LabelTable`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels.checks import broken_counts, disagreements, missing_files, odd_labels, unknown_labels
from collannot_torch.labels.forms import Source, read_source
from collannot_torch.labels.spelling import refuse
from collannot_torch.labels.table import LabelTable
from collannot_torch.labels.vocabulary import Category, Vocabulary, folded
from collannot_torch.labels.vocabulary_files import MOST_LABELS

MOST_CELLS = 10**9
"""Songs times labels."""

SPLITS = {
    **dict.fromkeys(["train", "training", ""], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_labels(
    paths: str | Path | Iterable[str | Path], vocabulary: Vocabulary | None = None, *, check_files: bool = True
) -> LabelTable:
    """Read one table or several, in any of the forms in docs/labels.md. Songs keep the order of their first rows.

    Without a vocabulary, the tables give it. Of several tables, each speaks only about the labels that it uses; a
    song that is in more than one has the labels of all. What is wrong is raised with its file and line.
    """
    files = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    sources = [read_source(file, vocabulary) for file in files]
    refuse([f"{file} holds no labels" for file, s in zip(files, sources, strict=True) if not any(s.present.values())])
    if len({source.is_audio for source in sources}) != 1:
        raise CollannotError("give one or more tables that all name their songs alike: by path, or by id")
    problems = [problem for source in sources if check_files for problem in missing_files(source)]
    problems += [problem for source in sources for problem in disagreements(source)]
    if vocabulary is None:
        refuse(problems + [problem for source in sources for problem in odd_labels(source)])
        vocabulary = _vocabulary_of(sources)
    songs = tuple(dict.fromkeys(song for source in sources for song in source.songs))
    if len(songs) * len(vocabulary) > MOST_CELLS:
        raise CollannotError(f"{len(songs):,} songs by {len(vocabulary):,} labels; the limit is {MOST_CELLS:,} cells")

    numbers = {song: number for number, song in enumerate(songs)}
    present, known = np.zeros((2, len(songs), len(vocabulary)), dtype=bool)
    for source in sources:
        owners = np.array([numbers[song] for song in source.songs])
        _enter(source, owners, vocabulary, present, known, closed=len(sources) == 1)
        problems += list(unknown_labels(source, vocabulary)) or broken_counts(
            source, owners, present, known, vocabulary
        )
    refuse(problems)
    return LabelTable(
        songs,
        sources[0].is_audio,
        vocabulary,
        present,
        known,
        _groups(sources, songs),
        _folds(sources, songs),
        _splits(sources, songs),
    ).with_inferred_counts()


def _vocabulary_of(sources: Sequence[Source]) -> Vocabulary:
    """Categories in column order and as first written, labels in alphabetical order and their commonest spelling."""
    spellings: dict[str, dict[str, Counter[str]]] = {}
    names: dict[str, str] = {}
    for source in sources:
        for (category, label), rows in source.present.items():
            if rows:
                name = names.setdefault(folded(category), source.headings.get(category, category))
                spellings.setdefault(name, defaultdict(Counter))[folded(label)][label] += len(rows)
    categories = []
    for name, labels in spellings.items():
        chosen = tuple(max(sorted(labels[key]), key=labels[key].__getitem__) for key in sorted(labels))
        categories.append(Category(name, chosen, 0, len(chosen)))
    vocabulary = Vocabulary(tuple(categories), inferred=True)
    if len(vocabulary) > MOST_LABELS:
        largest = max(categories, key=lambda category: len(category.labels))
        counted = f"{len(vocabulary):,} different labels, {len(largest.labels):,} of them in {largest.name}"
        raise CollannotError(f"{counted}; the limit is {MOST_LABELS:,}")
    return vocabulary


def _enter(
    source: Source, owners: np.ndarray, vocabulary: Vocabulary, present: np.ndarray, known: np.ndarray, *, closed: bool
) -> None:
    """Mark what a source says in the two masks, whose row for each of its own is in `owners`.

    A filled cell denies the labels that the source uses elsewhere in that column; if `closed`, all of its category.
    """
    spoken: dict[str, set[int]] = defaultdict(set)
    for label, rows in source.present.items():
        if (place := vocabulary.find(*label)) is not None:
            present[owners[rows], place] = True
            if label in source.answered:
                known[owners[source.answered[label]], place] = True
            else:
                spoken[label[0]].add(place)
    for name, rows in source.filled.items():
        if closed and (number := vocabulary.find_category(name)) is not None:
            spoken[name].update(range(len(vocabulary))[vocabulary.spans[number]])
        known[np.ix_(np.unique(owners[rows]), np.fromiter(spoken[name], int))] = True


def _cells(sources: Sequence[Source], role: str) -> Iterator[tuple[Source, int, str]]:
    for source in sources:
        yield from ((source, row, cell) for row, cell in enumerate(source.about.get(role, ())) if cell)


def _groups(sources: Sequence[Source], songs: Sequence[str]) -> np.ndarray:
    """A song without an artist is a group of its own."""
    named = {source.songs[row]: cell for source, row, cell in _cells(sources, "group")}
    return _ranks([named.get(song, f" {song}") for song in songs])


def _folds(sources: Sequence[Source], songs: Sequence[str]) -> np.ndarray | None:
    folds = _one_per_song("fold", _cells(sources, "fold"))
    return _ranks(["", *(folds.get(song, "") for song in songs)])[1:] - 1 if folds else None


def _splits(sources: Sequence[Source], songs: Sequence[str]) -> np.ndarray | None:
    cells = list(_cells(sources, "split"))
    refuse([f"{s.where(row)}: split {c!r} is not train, valid or test" for s, row, c in cells if c not in SPLITS])
    splits = _one_per_song("split", ((source, row, SPLITS[cell]) for source, row, cell in cells))
    return np.array([splits.get(song, "train") for song in songs]) if splits else None


def _one_per_song(role: str, cells: Iterable[tuple[Source, int, str]]) -> dict[str, str]:
    values: dict[str, str] = {}
    for source, row, cell in cells:
        if (earlier := values.setdefault(source.songs[row], cell)) != cell:
            raise CollannotError(f"{source.where(row)}: this song is in {role} {cell}, and before in {role} {earlier}")
    return values


def _ranks(names: Sequence[str]) -> np.ndarray:
    """Number names from 0, in an order that does not depend on theirs and that puts 2 before 10."""
    ranks = {name: rank for rank, name in enumerate(sorted(set(names), key=lambda name: (len(name), name)))}
    return np.array([ranks[name] for name in names])
