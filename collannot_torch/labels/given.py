"""Labels that the user already has, handed to the tagger as evidence."""

from collections.abc import Callable
from pathlib import Path

from collannot_torch.labels.checks import count_message, disagreements, unknown_labels
from collannot_torch.labels.forms import read_source
from collannot_torch.labels.spelling import SHOWN, refuse
from collannot_torch.labels.vocabulary import Vocabulary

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

    given: dict[str, Given] = {}
    for name, rows in source.filled.items():
        if (number := vocabulary.find_category(name)) is not None:
            for row in rows:
                given.setdefault(source.songs[row], {})[vocabulary.categories[number].name] = []
    problems = list(disagreements(source))
    declared = {} if vocabulary.inferred else {category.name: category for category in vocabulary.categories}
    found = ((place, rows) for label, rows in source.present.items() if (place := vocabulary.find(*label)) is not None)
    for place, rows in sorted(found):
        name, label = vocabulary.labels[place]
        for row in rows:
            labels = given.setdefault(source.songs[row], {}).setdefault(name, [])
            if label not in labels:
                labels.append(label)
                if name in declared and len(labels) == declared[name].most + 1:
                    problems.append(f"{source.where(row)}: {count_message(declared[name], 'more')}")
    refuse(problems)
    return given
