"""Songs in the compact columns that `page/catalogue.js` reads, from which a page counts and charts any list."""

from base64 import b64encode
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from collannot_torch.errors import CollannotError
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.collection import Collection
from collannot_torch.library.search.query import READY_MADE
from collannot_torch.library.writing.fields import STANDARD_NAMES, is_written

SCORE_STEPS = 2**16 - 1
MOST_SONGS = 250_000
"""A list of many more rows would be taller than a browser can lay out."""

_COLUMNS = ("ids", "artists", "durations", "bpm", "keys", "points", "chosen", "offsets", "leads")
NO_SONGS: dict[str, Any] = dict.fromkeys(_COLUMNS, "") | {
    name: [] for name in ("categories", "heard", "axes", "keyNames", "writable")
}


def catalogue(songs: Collection, rows: np.ndarray) -> dict[str, Any]:
    """Return the labels, and the columns for some rows of a collection."""
    if len(rows) > MOST_SONGS:
        raise CollannotError(f"a page holds up to {MOST_SONGS:,} songs, not {len(rows):,}")
    vocabulary = songs.vocabulary
    leading = vocabulary.find_category("genre") or 0
    having, leads, best = [], np.full(len(rows), -1), np.zeros(len(rows))
    for place, (category, _) in enumerate(vocabulary.labels):
        holds, probability = songs.label(place)
        having.append(own := np.flatnonzero(holds[rows]))
        if category == vocabulary.categories[leading].name:
            ahead = own[probability[rows[own]] > best[own]]
            leads[ahead], best[ahead] = place, probability[rows[ahead]]
    heard = heard_places(songs)
    points, axes = principal_plane(songs.scores[rows])
    key_names, keys = numbered(songs.keys[row] for row in rows.tolist())
    artists = songs.column("artist")
    names = [category.name for category in vocabulary.categories]
    return {
        "categories": [_category(category, vocabulary) for category in vocabulary.categories],
        "leading": leading,
        "heard": heard,
        "axes": [heard[end] for axis in axes for end in (axis.argmin(), axis.argmax())],
        "writable": list(dict.fromkeys([*STANDARD_NAMES, *filter(is_written, names)])),
        "keyNames": key_names,
        "keys": packed(keys, "u1"),
        "ids": packed(songs.ids[rows], "<u4"),
        "artists": packed(numbered((artists[row] or None for row in rows.tolist()), first=[None])[1], "<u4"),
        "durations": packed(np.nan_to_num(songs.numbers("duration")[rows]), "<f4"),
        "bpm": packed(np.nan_to_num(songs.numbers("bpm")[rows]), "<f4"),
        "points": packed(np.rint(points * SCORE_STEPS), "<u2"),
        "leads": packed(leads, "<i2"),
        # The rows that have each label, one label after another.
        "chosen": packed(np.concatenate(having), "<u4"),
        "offsets": packed(np.cumsum([0, *map(len, having)]), "<u4"),
    }


def _category(category: Category, vocabulary: Vocabulary) -> dict[str, Any]:
    """A category is minor if it says little of most songs, as `kind` does, or if the owner's has taken its place."""
    is_replaced = category.name.startswith(READY_MADE)
    return {
        "name": category.name,
        "caption": category.name.replace(READY_MADE, "ready-made ").replace("_", " "),
        "labels": category.labels,
        "most": category.most,
        "isDerived": bool(category.follows),
        "replacedBy": category.name.removeprefix(READY_MADE) if is_replaced else None,
        "isMinor": is_replaced or (vocabulary.prerequisite or "").startswith(f"{category.name}."),
    }


def heard_places(songs: Collection) -> list[int]:
    """Return the places of the model's labels among all. Any other is the owner's word, which a song has or has not."""
    places = {label: place for place, label in enumerate(songs.vocabulary.labels)}
    return [places[label] for label in songs.model.vocabulary.labels]


def principal_plane(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return songs `(songs, 2)` along the two main axes `(2, labels)` of their scores, each stretched to 0 to 1."""
    if len(scores) < 3 or scores.shape[1] < 2:
        return np.full((len(scores), 2), 0.5), np.empty((0, scores.shape[1]))
    centred = scores - scores.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[[-1, -2]]
    axes *= np.sign(axes[[0, 1], abs(axes).argmax(1)])[:, None]  # Or the map could turn over as songs are added.
    along = axes @ centred.T
    lowest, highest = along.min(1), along.max(1)
    return (0.5 + (along.T - (lowest + highest) / 2) / (highest - lowest).clip(min=0.01)).clip(0, 1), axes


def numbered[Item: Hashable](items: Iterable[Item], first: Iterable[Item] = ()) -> tuple[list[Item], list[int]]:
    """Return the different items, after those in `first`, and each item's place among them."""
    places = {item: place for place, item in enumerate(first)}
    numbers = [places.setdefault(item, len(places)) for item in items]
    return list(places), numbers


def packed(numbers: ArrayLike, kind: str) -> str:
    return b64encode(np.asarray(numbers).astype(kind).tobytes()).decode()
