"""What can be wrong with a table that could be read. Each check yields messages that name their lines."""

import os
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from collannot_torch.labels.forms import Source
from collannot_torch.labels.problems import SHOWN, suggestion
from collannot_torch.vocabulary import TAGS, Category, Label, Vocabulary, folded

_ENOUGH_TO_JUDGE = 100


def missing_files(source: Source) -> Iterator[str]:
    if not source.is_audio:
        return
    seen = set()
    for row, song in enumerate(source.songs):
        if song not in seen and not os.path.isfile(song):  # noqa: PTH113 (Path.is_file raises on a name too long)
            drive = re.search(r"/([A-Za-z]:/.*)", song)
            cause = f"{drive[1]} is on a Windows drive; write it relative to the table" if drive else None
            yield f"{source.where(row)}: {cause or f'file not found: {song}'}"
        seen.add(song)


def odd_labels(source: Source) -> Iterator[str]:
    """Cells that would become labels of an inferred vocabulary, and surely are not meant to."""
    used = {(category, folded(label)) for category, label in source.present}
    for (category, label), rows in source.present.items():
        parts = re.split("[,|]", label)
        if rows and len(parts) > 1 and all((category, folded(part)) in used for part in parts):
            yield f"{source.where(rows[0])}: {label!r} looks like several labels; join them with ';'"
    for category, count in Counter(category for category, _ in used).items():
        uses = sum(len(rows) for (name, _), rows in source.present.items() if name == category)
        if count >= _ENOUGH_TO_JUDGE and count > 0.9 * uses and source.filled[category]:
            cause = f"{category} differs for nearly every song, so it is no category; remove the column"
            yield f"{source.where(source.filled[category][0])}: {cause}"


def unknown_labels(source: Source, vocabulary: Vocabulary, owner: str = "the vocabulary") -> Iterator[str]:
    """One message for each label that the vocabulary lacks, or for a whole category."""
    strangers = {label: rows for label, rows in source.present.items() if rows and vocabulary.find(*label) is None}
    categories = set()
    for number, ((category, label), rows) in enumerate(sorted(strangers.items(), key=lambda item: item[1][0])):
        if category == TAGS or vocabulary.find_category(category) is not None:
            hint = _hint((category, label), vocabulary) if number < SHOWN else ""
            others = f", nor on {len(rows) - 1} more lines" if len(rows) > 2 else ""
            yield f"{source.where(rows[0])}: {category} {label!r} is not in {owner}{hint}{others}"
        elif category not in categories:
            categories.add(category)
            hint = suggestion(category, [known.name for known in vocabulary.categories])
            yield f"{source.where(rows[0])}: {owner} has no category {category!r}{hint}"


def disagreements(
    source: Source, owners: np.ndarray, present: np.ndarray, known: np.ndarray, vocabulary: Vocabulary
) -> Iterator[str]:
    """Rows that contradict the first row of their song. `owners` numbers each row's song."""
    if source.additive:
        return
    _, starts, songs = np.unique(owners, return_index=True, return_inverse=True)
    firsts = starts[songs]
    for row in np.flatnonzero(firsts != np.arange(len(owners))):
        first = firsts[row]
        differing = np.flatnonzero((present[row] != present[first]) & known[row] & known[first])
        if differing.size:
            category, _ = vocabulary.labels[differing[0]]
            yield f"{source.where(row)}: the same song has another {category} in {source.where(first)}"


def broken_counts(
    source: Source, owners: np.ndarray, present: np.ndarray, known: np.ndarray, vocabulary: Vocabulary
) -> Iterator[str]:
    """Songs outside a declared count. `present` has a row per song, `known` one per row of the source."""
    if vocabulary.inferred:
        return
    _, firsts = np.unique(owners, return_index=True)
    for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True):
        counts = present[owners[firsts], span].sum(1)
        says = known[firsts, span]
        broken = says.any(1) & (counts > category.most) | says.all(1) & (counts < category.fewest)
        for row, count in zip(firsts[broken], counts[broken], strict=True):
            yield f"{source.where(row)}: {count_message(category, count)}"


def count_message(category: Category, count: int) -> str:
    allowed = category.most if category.fewest == category.most else f"{category.fewest} to {category.most}"
    return f"{category.name} takes {allowed} of its labels, and this song has {count}"


def _hint(label: Label, vocabulary: Vocabulary) -> str:
    place = vocabulary.find_category(label[0])
    if place is not None:
        return suggestion(label[1], vocabulary.categories[place].labels)
    alike = [
        name
        for name, (_, own) in zip(vocabulary.names, vocabulary.labels, strict=True)
        if folded(own) == folded(label[1])
    ]
    return f" (write {' or '.join(alike)})" if alike else suggestion(label[1], [own for _, own in vocabulary.labels])
