"""The review queue: the songs whose answers would teach the most."""

from typing import TypedDict

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.library.collection import Collection
from collannot_torch.library.match import Match

MOST_CONSIDERED = 1500
"""Songs are chosen from a sample of this size, which keeps a large library's queue quick."""

MOST_COMPARED = 4000
"""The answered songs that count as covering their neighbours."""


class Question(TypedDict):
    """A song to listen to, and the words of a category to choose from, the likeliest first."""

    song: Match
    category: str
    choices: list[str]
    probabilities: list[float]


def questions(songs: Collection, vectors: np.ndarray, category: str, limit: int, skip: list[int]) -> list[Question]:
    """Return the most instructive songs of which the owner has said nothing in a category, and that are not skipped."""
    vocabulary = songs.vocabulary
    if (number := vocabulary.find_category(category)) is None or vocabulary.categories[number].follows:
        raise CollannotError(f"there is no category {category!r} to review")
    category, words = vocabulary.categories[number].name, vocabulary.categories[number].labels
    own = songs.model.vocabulary.find_category(category)
    probabilities = np.zeros((len(songs), 1)) if own is None else songs.scores[:, songs.model.vocabulary.spans[own]]
    is_answered = songs.answers[category][0] > 0 if category in songs.answers else np.zeros(len(songs), bool)
    is_open = ~np.isin(songs.song_ids, songs.song_ids[is_answered | np.isin(songs.ids, skip)]) & vectors.any(1)
    if prerequisite := vocabulary.prerequisite:
        is_open &= songs.label(vocabulary.place(prerequisite))[0]
    rows = most_instructive(vectors, probabilities, np.flatnonzero(is_open), np.flatnonzero(is_answered), limit)
    asked = []
    for row in filter(songs.is_on_disk, rows):
        # The owner's words that the model has yet to learn come after its own.
        chances = np.pad(probabilities[row], (0, len(words) - probabilities.shape[1]))
        order = np.argsort(-chances, kind="stable")
        choices, chances = [words[place] for place in order], chances[order].tolist()
        asked.append(Question(song=songs.match(row), category=category, choices=choices, probabilities=chances))
    return asked


def most_instructive(
    vectors: np.ndarray, probabilities: np.ndarray, open_rows: np.ndarray, answered_rows: np.ndarray, limit: int
) -> list[int]:
    """Choose among `open_rows` songs of which the model is unsure, and near which lie other such songs.

    `vectors` is `(songs, dims)` at unit length, and `probabilities` is `(songs, words)`. A song is covered as far as it
    resembles one that is answered or chosen. Each choice is the one that adds the most cover to unsure songs (facility
    location), so a batch never asks the same question twice.
    """
    random = np.random.default_rng(0)
    # Sampling from all rows keeps the queue steady from one answer to the next.
    shuffled = random.permutation(len(vectors))
    rows = shuffled[np.isin(shuffled, open_rows)][:MOST_CONSIDERED]
    answered = shuffled[np.isin(shuffled, answered_rows)][:MOST_COMPARED]
    unsure = _uncertainty(probabilities[rows]).astype(np.float32)
    likeness = vectors[rows] @ vectors[rows].T
    cover = (vectors[rows] @ vectors[answered].T).max(1, initial=0)
    chosen: list[int] = []
    for _ in range(min(limit, len(rows))):
        gains = (np.maximum(likeness, cover) @ unsure - cover @ unsure) * unsure
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        cover = np.maximum(cover, likeness[chosen[-1]])
    return rows[chosen].tolist()


def _uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """Return one minus the lead of the likeliest word over the next, or over none where there is but one word."""
    if probabilities.shape[1] == 1:
        probabilities = np.hstack([probabilities, 1 - probabilities])
    second, first = np.sort(probabilities, 1)[:, -2:].T
    return 1.001 - first + second
