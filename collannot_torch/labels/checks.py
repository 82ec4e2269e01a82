"""What can be wrong with a table that could be read. Each check yields messages that name their lines."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from collannot_torch.labels.forms import Source
from collannot_torch.labels.spelling import SHOWN, suggestion
from collannot_torch.labels.vocabulary import TAGS, Category, Label, Vocabulary, folded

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
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for (category, label), rows in source.present.items():
        uses[category][folded(label)] += len(rows)
    for category, counts in uses.items():
        if len(counts) >= _ENOUGH_TO_JUDGE and len(counts) > 0.9 * counts.total() and category in source.filled:
            cause = f"{category} differs for nearly every song, so it is no category; remove the column"
            yield f"{source.where(source.filled[category][0])}: {cause}"
    for (category, label), rows in source.present.items():
        parts = [part for part in map(folded, re.split("[,|]", label.rstrip("."))) if part]
        if rows and parts and parts != [folded(label)] and all(part in uses[category] for part in parts):
            cause = "several labels; join them with ';'" if parts[1:] else f"{parts[0]!r} with stray punctuation"
            yield f"{source.where(rows[0])}: {label!r} looks like {cause}"


def unknown_labels(source: Source, vocabulary: Vocabulary, owner: str = "the vocabulary") -> Iterator[str]:
    """One message for each label that the vocabulary lacks, or for a whole category."""
    strangers = {label: rows for label, rows in source.present.items() if rows and vocabulary.find(*label) is None}
    categories = set()
    for number, ((category, label), rows) in enumerate(sorted(strangers.items(), key=lambda item: item[1][0])):
        if category == TAGS or vocabulary.find_category(category) is not None:
            hint = _hint((category, label), vocabulary) if number < SHOWN else ""
            others = f"; {len(rows)} lines have it" if rows[1:] else ""
            yield f"{source.where(rows[0])}: {category} {label!r} is not in {owner}{hint}{others}"
        elif category not in categories:
            categories.add(category)
            hint = suggestion(category, [known.name for known in vocabulary.categories])
            yield f"{source.where(rows[0])}: {owner} has no category {category!r}{hint}"


def disagreements(source: Source) -> Iterator[str]:
    """Rows that deny a label which another row gives to the same song."""
    if source.additive or len(set(source.songs)) == len(source.songs):
        return
    holders: dict[Label, set[int]] = defaultdict(set)
    for (category, label), rows in source.present.items():
        holders[category, folded(label)].update(rows)
    answered = {(category, folded(label)): set(rows) for (category, label), rows in source.answered.items()}
    filled = {category: set(rows) for category, rows in source.filled.items()}
    song_rows = defaultdict(list)
    for row, song in enumerate(source.songs):
        song_rows[song].append(row)
    clashes = {}
    for key, having in holders.items():
        speaking = answered[key] if key in answered else filled[key[0]]
        for song, row in {source.songs[row]: row for row in having}.items():
            if denying := [other for other in song_rows[song] if other in speaking and other not in having]:
                clashes[song] = (max(row, denying[0]), min(row, denying[0]), key[0])
    for later, earlier, category in sorted(clashes.values()):
        yield f"{source.where(later)}: the same song has another {category} in {source.where(earlier)}"


def broken_counts(
    source: Source, owners: np.ndarray, present: np.ndarray, known: np.ndarray, vocabulary: Vocabulary
) -> Iterator[str]:
    """Songs outside a declared count. `owners` has the masks' row for each row of the source."""
    if vocabulary.inferred:
        return
    _, firsts = np.unique(owners, return_index=True)
    for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True):
        counts = present[owners[firsts], span].sum(1)
        says = known[owners[firsts], span]
        broken = (counts > category.most) | says.all(1) & (counts < category.fewest)
        for row, count in zip(firsts[broken], counts[broken], strict=True):
            yield f"{source.where(row)}: {count_message(category, count)}"


def count_message(category: Category, count: int | str) -> str:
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
