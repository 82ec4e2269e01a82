"""Extend a ready-made model by the owner's words, and judge those words by songs that it did not see."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, TypedDict, cast

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels.table import LabelTable
from collannot_torch.library.collection import Collection
from collannot_torch.library.match import Address
from collannot_torch.library.model_file import ModelFile
from collannot_torch.library.search.query import READY_MADE
from collannot_torch.library.teaching.examples import FEWEST_EXAMPLES, Examples, table_of

if TYPE_CHECKING:
    from collannot_torch.features.streams import Stacked
    from collannot_torch.tagger import Tagger

MOST_SONGS = 12_000
"""A larger library is learnt from a sample of this size, in which rare words keep their songs."""

WRONG_TAGS = 0.05
SONGS_AT_ONCE = 2048
ENOUGH_EXAMPLES, ENOUGH_ARTISTS, ENOUGH_RECALL = 20, 5, 0.7
"""A word needs more examples if it has too few songs or artists, and fewer than this share of its songs are found."""


class WordReport(TypedDict):
    """How well one word is known. The shares are None for a word that is not learnt."""

    examples: int
    artists: int
    precision: float | None
    """The share of the held-out songs that get the word for which it is right."""
    recall: float | None
    """The share of the word's held-out songs that get it."""
    needs_more: bool


class CategoryReport(TypedDict):
    songs: int
    right: float | None
    """The share of the owner's songs whose likeliest word is one of theirs, with their artist held out."""
    words: dict[str, WordReport]
    ready_made_words: list[str]
    """The ready-made model's words that stay in the category."""


class Lesson(TypedDict):
    """The outcome of one run of `learn`."""

    time: float
    """In seconds since 1970."""
    categories: dict[str, CategoryReport]


class Doubt(Address, total=False):
    """A song whose tag disagrees with how it sounds."""

    category: str
    said: list[str]
    heard: list[str]
    doubt: float
    """The probability that the tag is wrong, were `WRONG_TAGS` of all tags."""
    title: str
    artist: str


@dataclass(frozen=True)
class Learnt:
    """A trained model, and its answers for the songs of `table`, which are the collection's `rows`."""

    tagger: "Tagger"
    table: LabelTable
    rows: np.ndarray
    scores: np.ndarray
    """`(songs, labels)`, each song's probabilities from a model that did not see it. `chosen` goes with them."""
    chosen: np.ndarray


def fit(songs: Collection, base: ModelFile, examples: Sequence[Examples]) -> Learnt:
    """Train on the categories that have words to learn."""
    from collannot_torch.config import load_config
    from collannot_torch.training import Corpus, extend

    if not (examples := [category for category in examples if category.words]):
        raise CollannotError(
            f"there is nothing to learn yet: a word needs {FEWEST_EXAMPLES} songs that have it in their genre or mood "
            "tag or in a correction, and the library needs songs without it"
        )
    table, rows = table_of(songs, examples)
    random = np.random.default_rng(0)
    rarest = np.where(table.present, table.present.sum(0, np.float32), np.float32(len(table))).min(1)
    is_trained = np.zeros(len(table), bool)
    is_trained[np.argsort(random.exponential(np.sqrt(rarest)))[:MOST_SONGS]] = True

    corpus = Corpus(table.subset(is_trained), summaries_of(songs, base, rows[is_trained]), base.settings)
    rename = {category.category: READY_MADE + category.category for category in examples}
    trained = extend(base.tagger, corpus, load_config("default"), rename=rename)
    scores, chosen = np.zeros(table.present.shape, np.float32), np.zeros_like(table.present)
    scores[is_trained], chosen[is_trained] = trained.held_out.scores.numpy(), trained.held_out.chosen.numpy()
    new, rest = slice(len(base.vocabulary), None), np.flatnonzero(~is_trained)
    for start in range(0, len(rest), SONGS_AT_ONCE):
        lines = rest[start : start + SONGS_AT_ONCE]
        prediction = trained.tagger.predict(summaries_of(songs, base, rows[lines]))
        scores[lines], chosen[lines] = prediction.scores[:, new].numpy(), prediction.chosen[:, new].numpy()
    return Learnt(trained.tagger, table, rows, scores, chosen)


def lesson_of(learnt: Learnt, examples: Sequence[Examples]) -> Lesson:
    """Measure each of the owner's words on the songs that the owner labelled."""
    table, categories = learnt.table, {}
    for category in examples:
        uses = Counter(word for words in category.own.values() for word in words)
        words = {
            word: WordReport(examples=count, artists=0, precision=None, recall=None, needs_more=True)
            for word, count in uses.most_common()
        }
        right = None
        if category.words:
            span = table.vocabulary.spans[cast(int, table.vocabulary.find_category(category.category))]
            known = table.known[:, span.start]
            present, chosen = table.present[known, span], learnt.chosen[known, span]
            own = np.isin(learnt.rows[known], list(category.own)) & present.any(1)
            likeliest = np.take_along_axis(present, learnt.scores[known, span].argmax(1)[:, None], 1)
            right = float((likeliest if len(category.words) > 1 else chosen)[own].mean())
            for place, word in enumerate(category.words):
                if (has := present[:, place] & own).any():
                    artists, recall = len(set(table.groups[known][has])), float(chosen[has, place].mean())
                    hits = present[chosen[:, place], place]
                    is_thin = uses[word] < ENOUGH_EXAMPLES or artists < ENOUGH_ARTISTS
                    words[word] |= {
                        "artists": artists,
                        "recall": recall,
                        "needs_more": is_thin and recall < ENOUGH_RECALL,
                    }
                    words[word]["precision"] = float(hits.mean()) if len(hits) else None
        kept = [word for word in category.words if word not in uses]
        categories[category.category] = CategoryReport(
            songs=len(category.own), right=right, words=words, ready_made_words=kept
        )
    return Lesson(time=time.time(), categories=categories)


def find_doubts(songs: Collection, base: ModelFile, examples: Sequence[Examples], limit: int | None) -> list[Doubt]:
    """Return the songs whose tags have none of the words that a model hears in them, the likeliest error first."""
    learnt = fit(songs, base, examples) if any(category.words for category in examples) else None
    found = sorted((doubt for category in examples for doubt in _doubts(songs, category, learnt)), reverse=True)
    doubts = []
    for odds, row, category, said, heard in islice((doubt for doubt in found if songs.is_on_disk(doubt[1])), limit):
        names = {name: text for name in ("title", "artist") if (text := songs.column(name)[row])}
        about = {"category": category, "said": list(said), "heard": [heard], "doubt": odds / (1 + odds)}
        doubts.append(cast(Doubt, songs.address(row) | about | names))
    return doubts


def _doubts(
    songs: Collection, examples: Examples, learnt: Learnt | None
) -> Iterator[tuple[float, int, str, tuple[str, ...], str]]:
    """A word that is too rare to learn is judged by the ready-made model, if that knows it."""
    category, (codes, answers), ready = examples.category, songs.answers[examples.category], songs.model.vocabulary
    places = {word: place for place, word in enumerate(examples.words)}
    for row, said in examples.own.items():
        answer = answers[codes[row]]
        if not answer or answer.source == "correction":
            continue
        if learnt and (own := [places[word] for word in said if word in places]):
            vocabulary, scores = learnt.table.vocabulary, learnt.scores[np.searchsorted(learnt.rows, row)]
        elif meant := answer.meant(category, ready):
            vocabulary, scores = ready, songs.scores[row]
            own = [ready.categories[cast(int, ready.find_category(category))].labels.index(word) for word in meant]
        else:
            continue
        span = vocabulary.spans[cast(int, vocabulary.find_category(category))]
        if (best := int(scores[span].argmax())) not in own:
            # Bayes' rule, where a wrong tag is as likely to be one word as another.
            right = max(float(scores[span][own].max()), 1e-9)
            odds = WRONG_TAGS / (1 - WRONG_TAGS) * (1 - right) / right / (len(scores[span]) - 1)
            yield odds, row, category, said, vocabulary.labels[span][best][1]


def summaries_of(songs: Collection, base: ModelFile, rows: np.ndarray) -> "Stacked":
    """Return the stored means of the streams that the model reads, side by side for all rows."""
    import torch

    from collannot_torch.features.streams import Stacked

    columns = {name: np.empty((len(rows), shape.dims), np.float32) for name, shape in base.header.layout.items()}
    for line, summary in enumerate(songs.index.summaries(base.settings, songs.song_ids[rows].tolist())):
        for name, column in columns.items():
            steps = cast(dict[str, np.ndarray], summary)[name]
            column[line] = steps[0] if len(steps) == 1 else steps.mean(0)
    return Stacked({name: torch.from_numpy(column) for name, column in columns.items()})
