"""A label table made of the owner's answers, from which the one trainer can learn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels.spelling import spelling_key, suggestion
from collannot_torch.labels.table import LabelTable
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.collection import Collection
from collannot_torch.library.search.query import READY_MADE

FEWEST_EXAMPLES = 3
MOST_WORDS = 200
"""A category learns this many of its commonest words."""

LENT_EXAMPLES = 30
"""The songs that the ready-made model labels for each of its words that stays in a category of the owner's."""

SURE, LIKELY, FAINT = 0.8, 0.5, 0.1
"""Probabilities of the ready-made model."""

MOST_GROUPED = 0.1
"""Albums join their artists into groups of at most this share of the songs, or compilations would join them all."""

_NO_ARTIST = ("", "various artists", "various", "va", "unknown artist", "unknown")

Words = dict[int, tuple[str, ...]]
"""The words of one category, by the song's row in a collection."""


@dataclass(frozen=True)
class Examples:
    """What is learnt of one category."""

    category: str
    own: Words
    """The owner's answers, in one spelling and with every word, however rare."""
    lent: Words
    """Songs that show what the owner's words are not: model-labelled ones, or ones that have none of the words."""
    words: tuple[str, ...]
    """The words that are learnt."""

    @property
    def usable(self) -> Words:
        """The songs to learn from. One whose only words are too rare says nothing of the others."""
        learnt = set(self.words)
        kept = {row: tuple(word for word in words if word in learnt) for row, words in self.own.items()}
        return {row: words for row, words in kept.items() if words or not self.own[row]} | self.lent


def gather(songs: Collection, rows: np.ndarray, fields: Sequence[str] | None = None) -> list[Examples]:
    """Return the examples that some rows give, in the categories that are asked for or else in all of the owner's."""
    vocabulary = songs.model.vocabulary
    settled = {category.name for category in vocabulary.categories if category.follows}
    settled |= {(vocabulary.prerequisite or "").partition(".")[0], "bpm", "key", *vocabulary.value_names}
    spoken = {spelling_key(field): field for field in songs.answers if field not in settled}
    spoken = {key: field for key, field in spoken.items() if not field.startswith(READY_MADE)}
    for field in fields or ():
        if spelling_key(field) not in spoken:
            raise CollannotError(f"no song has labels of your own for {field!r}{suggestion(field, spoken.values())}")
    categories = dict.fromkeys(spoken[spelling_key(field)] for field in fields) if fields else spoken.values()
    return [examples for category in categories if (examples := _examples(songs, rows, category)).own]


def table_of(songs: Collection, examples: Sequence[Examples]) -> tuple[LabelTable, np.ndarray]:
    """Return the table of the categories' usable songs, and each of its songs' row in the collection."""
    usable = [category.usable for category in examples]
    rows = np.array(sorted(set().union(*usable)), int)
    ready = songs.model.vocabulary
    categories = tuple(Category(e.category, e.words, 0, len(e.words)) for e in examples)
    names = set(Vocabulary(categories).names)
    synonyms = tuple((word, name) for word, name in ready.synonyms if name in names)
    vocabulary = Vocabulary(categories, inferred=True, synonyms=synonyms)
    present, known = np.zeros((2, len(rows), len(vocabulary)), bool)
    for category, span, labelled in zip(categories, vocabulary.spans, usable, strict=True):
        places = {word: place for place, word in enumerate(category.labels, span.start)}
        lines = np.searchsorted(rows, list(labelled))
        known[lines, span] = True
        counts = [len(words) for words in labelled.values()]
        present[lines.repeat(counts), [places[word] for words in labelled.values() for word in words]] = True
    table = LabelTable(tuple(map(str, rows.tolist())), False, vocabulary, present, known, groups_of(songs, rows))
    return table.with_inferred_counts(), rows


def groups_of(songs: Collection, rows: np.ndarray) -> np.ndarray:
    """Number the songs so that those of one artist, and those of one album, share a number."""
    leaders, sizes = list(range(len(rows))), [1] * len(rows)

    def leader(line: int) -> int:
        while leaders[line] != line:
            leaders[line] = line = leaders[leaders[line]]
        return line

    firsts: dict[object, int] = {}
    for field in ("artist", "album_artist", "album"):
        names = songs.folded(field)
        for line, row in enumerate(rows.tolist()):
            if names[row] not in _NO_ARTIST:
                name = (names[row], Path(songs.paths[row]).parent) if field == "album" else names[row]
                one, other = leader(firsts.setdefault(name, line)), leader(line)
                is_small = sizes[one] + sizes[other] <= max(MOST_GROUPED * len(rows), 25)
                if one != other and (field == "artist" or is_small):
                    leaders[other], sizes[one] = one, sizes[one] + sizes[other]
    return np.unique(list(map(leader, range(len(rows)))), return_inverse=True)[1]


def _examples(songs: Collection, rows: np.ndarray, category: str) -> Examples:
    (codes, answers), spellings = songs.answers[category], songs.spellings(category)
    said = [tuple(dict.fromkeys(spellings.get(word, word) for word in a.words)) if a else () for a in answers]
    spoken = rows[codes[rows] > 0]
    spoken = spoken[np.unique(songs.song_ids[spoken], return_index=True)[1]]
    own = {row: said[code] for row, code in zip(spoken.tolist(), codes[spoken].tolist(), strict=True)}
    uses = Counter(word for words in own.values() for word in words)
    words = [word for word, count in uses.most_common(MOST_WORDS) if count >= FEWEST_EXAMPLES]
    if not words:
        return Examples(category, own, {}, ())
    silent = np.flatnonzero(~np.isin(songs.song_ids, songs.song_ids[codes > 0]))
    silent = np.random.default_rng(0).permutation(silent[np.unique(songs.song_ids[silent], return_index=True)[1]])
    # A song whose only words are too rare to learn does not speak for the music that sounds like it.
    learnt = {word: uses[word] for word in words}
    taught = spoken[[not own[row] or not learnt.keys().isdisjoint(own[row]) for row in spoken.tolist()]]
    lent = _lent(songs, category, learnt, taught, silent)
    if not lent and len(words) == 1 and all(own.values()):
        lent = dict.fromkeys(_unlike(songs, spoken, silent).tolist(), ())
    words = sorted({*words, *(word for labels in lent.values() for word in labels)})
    examples = Examples(category, own, lent, tuple(words))
    # Where every song has the same words, nothing tells when they apply.
    return examples if len(set(examples.usable.values())) > 1 else Examples(category, own, {}, ())


def _lent(songs: Collection, category: str, uses: dict[str, int], spoken: np.ndarray, silent: np.ndarray) -> Words:
    """Return songs of which the owner is silent, with the ready-made words that should stay in the category.

    An owner who has corrected a few songs still wants all of those words. One who has a scheme of their own wants
    them only for music that their examples do not reach, or their only symphony would be `Techno`.
    """
    ready = songs.model.vocabulary
    if (number := ready.find_category(category)) is None:
        return {}
    span, labels = ready.spans[number], list(ready.categories[number].labels)
    new = {word: count for word, count in uses.items() if ready.find(category, word) is None}
    has_scheme = len(spoken) >= len(silent) or (len(new) >= 3 and 2 * sum(new.values()) >= sum(uses.values()))
    heard = songs.chosen[silent, span]
    stays = np.ones(len(labels), bool)
    for word in uses:
        if (place := ready.find(category, word)) is not None:
            labels[place - span.start], stays[place - span.start] = word, not has_scheme
    # Music that is this far from all of the owner's examples keeps its word, however rare it is.
    scores, reached = songs.scores[silent, span], songs.scores[spoken, span].max(0) >= FAINT
    strange = heard & stays & (scores >= LIKELY) & ~((scores >= FAINT) & reached).any(1, keepdims=True)
    if has_scheme:
        stays &= ~songs.chosen[spoken, span].any(0)
        heard = heard & (scores >= SURE) & ~(heard & ~stays).any(1, keepdims=True)
    stays &= (heard.sum(0) >= FEWEST_EXAMPLES) | np.isin(labels, list(uses))
    heard = heard & stays | strange
    lines = np.unique([line for column in heard.T for line in np.flatnonzero(column)[:LENT_EXAMPLES]]).astype(int)
    return {int(silent[line]): tuple(labels[place] for place in np.flatnonzero(heard[line])) for line in lines}


def _unlike(songs: Collection, spoken: np.ndarray, silent: np.ndarray) -> np.ndarray:
    """Return counterexamples for a single word: some of the songs that are not among the nearest to its examples."""
    distances = np.square(songs.scores[silent] - songs.scores[spoken].mean(0)).sum(1)
    far = distances >= np.quantile(distances, 0.25) if len(silent) else []
    return silent[far][: max(LENT_EXAMPLES, 3 * len(spoken))]
