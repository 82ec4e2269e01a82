"""How well each song fits some words, or some other songs."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels.vocabulary import Vocabulary


def fit_to_words(scores: np.ndarray, vocabulary: Vocabulary, words: Sequence[str]) -> np.ndarray:
    """The probability `(songs,)` that every `word` and no `-word` applies, were the labels independent.

    `scores` is `(songs, labels)`. A word that names several labels counts as the likeliest of them.
    """
    if not words:
        raise CollannotError("name at least one word to search for")
    fit = np.ones(len(scores))
    for word in words:
        probability = scores[:, labels_named(word.removeprefix("-"), vocabulary)].max(axis=1)
        fit *= 1 - probability if word.startswith("-") else probability
    return fit


def fit_to_songs(scores: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """One minus the root mean square difference from the mean of `examples`; both are `(songs, labels)`."""
    centre = examples.mean(axis=0)
    squares = np.einsum("sl,sl->s", scores, scores) - 2 * scores @ centre + centre @ centre
    return 1 - np.sqrt(squares.clip(min=0) / len(centre))


def labels_named(word: str, vocabulary: Vocabulary) -> list[int]:
    """The places of the labels that are spelt `word`, or failing that have it as a part: `guitar`, `ElectricGuitar`."""
    wholes: dict[str, list[int]] = {}
    parts: dict[str, list[int]] = {}
    for place, (category, label) in enumerate(vocabulary.labels):
        for table, spellings in ((wholes, [label]), (parts, _parts(label))):
            for spelling in spellings:
                table.setdefault(_plain(spelling), []).append(place)
                table.setdefault(_plain(f"{category}.{spelling}"), []).append(place)
    meanings = parts | wholes
    if _plain(word) in meanings:
        return meanings[_plain(word)]
    if close := get_close_matches(_plain(word), meanings, n=3, cutoff=0.7):
        close = [name for name in close if name.partition(".")[2] not in close]
        raise CollannotError(f"no label is called {word!r}; did you mean {' or '.join(close)}?")
    lines = (f"  {category.name}: {', '.join(category.labels)}" for category in vocabulary.categories)
    raise CollannotError("\n".join([f"no label is called {word!r}; the model knows these:", *lines]))


def _plain(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.casefold())


def _parts(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label))
