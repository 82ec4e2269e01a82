"""Labels that the user already has, handed to the tagger as evidence."""

from collections.abc import Callable
from pathlib import Path

from collannot_torch.labels.checks import count_message, unknown_labels
from collannot_torch.labels.forms import read_source
from collannot_torch.labels.problems import SHOWN, refuse
from collannot_torch.vocabulary import Vocabulary

Given = dict[str, list[str]]
"""All of one song's labels in some categories."""


def read_given(path: str | Path, vocabulary: Vocabulary, warn: Callable[[str], None]) -> dict[str, Given]:
    """Each song's closed categories, in the vocabulary's spelling. A song is a resolved path or an id.

    A label that the vocabulary lacks is dropped with a warning, and its cell still closes the category.
    """
    source = read_source(Path(path), vocabulary)
    dropped = list(unknown_labels(source, vocabulary, "the model"))
    for message in dropped[:SHOWN]:
        warn(f"{message}; dropped")
    if dropped[SHOWN:]:
        warn(f"{len(dropped) - SHOWN} more labels are not in the model; dropped")

    places: list[dict[str, set[int]]] = [{} for _ in source.songs]
    for name, rows in source.filled.items():
        if (place := vocabulary.find_category(name)) is not None:
            for row in rows:
                places[row][vocabulary.categories[place].name] = set()
    for label, rows in source.present.items():
        if (place := vocabulary.find(*label)) is not None:
            for row in rows:
                places[row].setdefault(vocabulary.labels[place][0], set()).add(place)

    declared = {} if vocabulary.inferred else {category.name: category for category in vocabulary.categories}
    given: dict[str, Given] = {}
    problems = []
    for row, (song, cells) in enumerate(zip(source.songs, places, strict=True)):
        for name, chosen in cells.items():
            labels = [vocabulary.labels[place][1] for place in sorted(chosen)]
            earlier = given.setdefault(song, {}).setdefault(name, labels)
            if source.additive:
                earlier += [label for label in labels if label not in earlier]
            elif earlier != labels:
                problems.append(f"{source.where(row)}: the same song has another {name} on an earlier line")
            if name in declared and len(earlier) > declared[name].most:
                problems.append(f"{source.where(row)}: {count_message(declared[name], len(earlier))}")
    refuse(problems)
    return given
