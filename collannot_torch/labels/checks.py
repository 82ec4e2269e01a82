"""What can be wrong with a table that could be read. Each check yields messages that name their lines."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator

import numpy as np

from collannot_torch.labels.forms import Source
from collannot_torch.labels.spelling import SHOWN, spelling_key, suggestion
from collannot_torch.labels.vocabulary import TAGS, Category, Label, Vocabulary


def missing_files(source: Source, wanted: Container[str] | None = None) -> Iterator[str]:
    if not source.is_audio:
        return
    seen = set()
    for row, song in enumerate(source.songs):
        # Path.is_file would raise on a name that is too long.
        if song not in seen and (wanted is None or song in wanted) and not os.path.isfile(song):  # noqa: PTH113
            drive = re.search(r"/([A-Za-z]:/.*)", song)
            cause = f"{drive[1]} is on a Windows drive; write it relative to the table" if drive else None
            yield f"{source.where(row)}: {cause or f'file not found: {song}'}"
        seen.add(song)


def unknown_labels(source: Source, vocabulary: Vocabulary, owner: str = "the vocabulary") -> Iterator[str]:
    """Yield one message for each label that the vocabulary lacks, or for a whole category or value."""
    strangers = {label: rows for label, rows in source.holders().items() if vocabulary.find(*label) is None}
    categories = set()
    for number, ((category, label), rows) in enumerate(sorted(strangers.items(), key=lambda item: item[1][0])):
        if category.lower() == TAGS or vocabulary.find_category(category) is not None:
            hint = _hint((category, label), vocabulary) if number < SHOWN else ""
            others = f"; {len(rows)} lines have it" if rows[1:] else ""
            yield f"{source.where(rows[0])}: {category} {label!r} is not in {owner}{hint}{others}"
        elif category not in categories:
            categories.add(category)
            hint = suggestion(category, [known.name for known in vocabulary.categories])
            yield f"{source.where(rows[0])}: {owner} has no category {category!r}{hint}"
    for name in source.values:
        if vocabulary.find_value(name) is None:
            yield f"{source.path}: {owner} has no continuous target {name!r}{suggestion(name, vocabulary.value_names)}"


def disagreements(source: Source) -> Iterator[str]:
    """Yield the rows that say something else than an earlier row about the same song or stretch."""
    keys = source.keys
    if len(set(keys)) == len(keys):
        return
    said: dict[str, dict[int, object]] = {}
    if not source.additive:
        lists: dict[str, dict[int, set[str]]] = {c: {row: set() for row in rows} for c, rows in source.filled.items()}
        for (category, label), rows in source.present.items():
            for row in rows:
                lists[category][row].add(spelling_key(label))
        said |= {category: dict(labels) for category, labels in lists.items()}
    for name, column in ({label: c for (_, label), c in source.targets.items()} | source.values).items():
        said[name] = {row: number for row, number in enumerate(column.tolist()) if number == number}
    clashes: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
    for name, answers in said.items():
        firsts: dict[str, int] = {}
        for row, answer in answers.items():
            if answers[first := firsts.setdefault(keys[row], row)] != answer:
                clashes[keys[row]].append((row, first, name))
    for later, earlier, name in sorted(map(min, clashes.values())):
        yield f"{source.where(later)}: the same song has another {name} in {source.where(earlier)}"


def broken_declarations(
    targets: np.ndarray, values: np.ndarray, vocabulary: Vocabulary, where: Callable[[int], str]
) -> Iterator[str]:
    """Yield the rows that break a declared count, rule or range. A category with soft labels breaks no count."""
    certain, denied = targets == 1, targets == 0
    for first, second in vocabulary.excludes:
        for row in _rows(certain[:, vocabulary.place(first)] & certain[:, vocabulary.place(second)]):
            yield f"{where(row)}: this song has both {first} and {second}, which exclude each other"
    exempt = np.zeros(len(targets), dtype=bool)
    if vocabulary.prerequisite is not None:
        exempt = targets[:, vocabulary.place(vocabulary.prerequisite)] < 1
        for row in _rows(denied[:, vocabulary.place(vocabulary.prerequisite)]):
            for place in np.flatnonzero(certain[row] & vocabulary.dependent)[:1]:
                yield f"{where(row)}: this song has {vocabulary.names[place]}, which needs {vocabulary.prerequisite}"
    if vocabulary.inferred:
        return
    for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True):
        if ((targets[:, span] > 0) & (targets[:, span] < 1)).any():
            continue
        counts = certain[:, span].sum(1)
        is_closed = (certain | denied)[:, span].all(1) & ~(exempt & vocabulary.dependent[span.start])
        for row in _rows((counts > category.most) | (is_closed & (counts < category.fewest))):
            yield f"{where(row)}: {count_message(category, counts[row])}"
    for value, column in zip(vocabulary.values, values.T, strict=True):
        for row in _rows((column < np.float32(value.low)) | (column > np.float32(value.high))):
            yield f"{where(row)}: {value.name} is {column[row]:g}, outside its range of {value.low:g} to {value.high:g}"


def count_message(category: Category, count: int | str) -> str:
    allowed = category.most if category.fewest == category.most else f"{category.fewest} to {category.most}"
    return f"{category.name} takes {allowed} of its labels, and this song has {count}"


def _rows(mask: np.ndarray) -> list[int]:
    return np.flatnonzero(mask).tolist()


def _hint(label: Label, vocabulary: Vocabulary) -> str:
    place = vocabulary.find_category(label[0])
    if alike := [vocabulary.names[place] for place in vocabulary.search(label[1])]:
        return f" (write {' or '.join(alike)})" if place is None else f" (it has {' and '.join(alike)})"
    known = [own for _, own in vocabulary.labels] if place is None else vocabulary.categories[place].labels
    return suggestion(label[1], known)
