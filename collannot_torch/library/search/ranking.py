"""Which songs answer a query, how well, and in what order they are listed."""

from itertools import repeat
from operator import contains, eq
from typing import NamedTuple

import numpy as np

from collannot_torch.library.collection import Collection
from collannot_torch.library.search import query as q
from collannot_torch.library.search.keys import wheel_place

ORDERS = ("fit", "title", "artist", "album", "year", "bpm", "key", "duration", "path", "mix")

MOST_MIXED = 2000
"""A longer list is put in the order of its tempi, as the time to mix it grows with the square of its length."""

TEMPO_STEP = 0.03
"""A change of tempo by this share counts as much as one step on the Camelot wheel."""


class Fit(NamedTuple):
    holds: np.ndarray
    """`(songs,)`, whether the query is true of each song's labels and facts."""
    probability: np.ndarray
    """`(songs,)`, that it is truly so, were the labels independent."""


def evaluate(query: q.Query, songs: Collection) -> Fit:
    """Return how each song answers a query. Where one of several things is enough, the likeliest counts."""
    match query:
        case q.Not(part):
            holds, probability = evaluate(part, songs)
            return Fit(~holds, 1 - probability)
        case q.All(parts):
            holds, probability = np.ones(len(songs), bool), np.ones(len(songs))
            for fit in map(evaluate, parts, repeat(songs)):
                holds, probability = holds & fit.holds, probability * fit.probability
            return Fit(holds, probability)
        case q.Either(parts):
            return _best([evaluate(part, songs) for part in parts], len(songs))
        case q.Labels(places):
            return _best([Fit(*songs.label(place)) for place in places], len(songs))
        case q.Text(field, text, whole):
            holds = np.fromiter(map(eq if whole else contains, songs.folded(field), repeat(text)), bool, len(songs))
        case q.Range(field, low, high):
            numbers = songs.numbers(field)
            numbers = np.floor(numbers + 0.5) if field in ("bpm", "duration") else numbers
            holds = (low <= numbers) & (numbers <= high)
        case q.Keys(keys):
            holds = np.fromiter(map(keys.__contains__, songs.keys), bool, len(songs))
        case q.Corrected():
            holds = songs.corrected
    return Fit(holds, holds.astype(float))


def complaint(query: q.Query, songs: Collection) -> str | None:
    """Return what is wrong with a word that names no label and is in no song's names, if it looks like a mistake."""
    for word in q.words_of(query):
        if evaluate(word, songs).holds.any():
            continue
        problem = f"no label is called {word.text!r}, and no song has that in its names"
        if suggestion := songs.parser.suggestion(word.text):
            return f"{problem}; {suggestion}"
        if not evaluate(query, songs).probability.any():
            lines = (
                f"  {category.name}: {', '.join(category.labels[:40])}" for category in songs.vocabulary.categories
            )
            return "\n".join([f"{problem}; these are the labels:", *lines])
    return None


def best_first(rows: np.ndarray, fit: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-fit[rows], kind="stable")]


def in_order(rows: np.ndarray, songs: Collection, order: str) -> np.ndarray:
    """Return rows, which come best first, in one of `ORDERS`. Songs that lack the field come last."""
    if order == "fit":
        return rows
    rows = np.sort(rows)
    if order == "path":
        return rows
    if order in q.TEXT_FIELDS:
        texts = songs.folded(order)
        named = sorted(filter(texts.__getitem__, rows.tolist()), key=texts.__getitem__)
        return np.concatenate([np.array(named, int), np.setdiff1d(rows, named, assume_unique=True)])
    if order in q.NUMBER_FIELDS:
        return rows[np.argsort(songs.numbers(order)[rows], kind="stable")]
    wheel = {key: wheel_place(key) if key else (np.nan, np.nan) for key in set(songs.keys)}
    hours, minor = np.array([wheel[songs.keys[row]] for row in rows.tolist()], float).reshape(-1, 2).T
    if order == "key":
        return rows[np.lexsort((-minor, hours))]
    tempi = np.log(songs.numbers("bpm")[rows])
    by_tempo = np.lexsort((hours, tempi))
    mixed, rest = np.split(by_tempo, [np.isfinite(tempi).sum()])
    if len(mixed) <= MOST_MIXED:
        mixed = mixed[smoothest(_clashes(tempi[mixed], hours[mixed], minor[mixed]))]
    return rows[np.concatenate([mixed, rest])]


def smoothest(costs: np.ndarray, keep_last: bool = False) -> np.ndarray:
    """Return an order of items that starts with the first, and in which steps of `costs` `(items, items)` are cheap.

    Starting from the order that they have, any stretch is reversed if that lowers the total (2-opt).
    """
    count = len(costs)
    # A last item that is free to reach lets the real one change.
    costs = costs if keep_last else np.pad(costs, (0, 1))
    order, improved = np.arange(len(costs)), True
    while improved:
        improved = False
        for start in range(1, len(order) - 2):
            before, first, ends, after = order[start - 1], order[start], order[start + 1 : -1], order[start + 2 :]
            gains = costs[before, first] + costs[ends, after] - costs[before, ends] - costs[first, after]
            if gains.max() > 1e-6:
                stop = start + 2 + gains.argmax()
                order[start:stop], improved = order[start:stop][::-1].copy(), True
    return order[:count]


def _clashes(tempi: np.ndarray, hours: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Return how hard each song is to mix into each other. One without a key goes with any."""
    turns = np.abs((hours[:, None] - hours + 6) % 12 - 6) + (minor[:, None] != minor)
    # Two keys that clash do so whatever their distance, while a jump in tempo grows worse with its size.
    key_costs = np.where(np.nan_to_num(turns) <= 1, np.nan_to_num(turns) / 2, 4)
    return key_costs + ((tempi[:, None] - tempi) / TEMPO_STEP) ** 2


def _best(fits: list[Fit], count: int) -> Fit:
    holds, probability = np.zeros(count, bool), np.zeros(count)
    for fit in fits:
        holds, probability = holds | fit.holds, np.maximum(probability, fit.probability)
    return Fit(holds, probability)
