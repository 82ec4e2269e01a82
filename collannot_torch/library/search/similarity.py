"""How alike songs sound, from a short vector for each that is made of its stored summary."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.summary import BY_SECTION, Arrays, unpack
from collannot_torch.features.versions import recipes
from collannot_torch.io.progress import track
from collannot_torch.library.index import Index
from collannot_torch.library.search.ranking import smoothest

DIMS = 128
WHITENING = 0.4
"""Each principal component is divided by this power of its deviation, so that the first few do not decide alone."""

LEARNT_WEIGHT = 1.5
"""The weight of a network's streams beside those of `texture`."""

OUTLIER = 4.0
MOST_FITTED = 4000
REFIT_GROWTH = 1.25
"""The space is fitted again when the library has grown by this factor, so vectors are rarely all made anew."""

PAGE, FULL_SCALE = 512, 127
"""Vectors are stored this many to a row of the index, as bytes of which this one stands for 1."""

MOST_ON_THE_WAY = 3000

_UNLIKE_SOUND = (*BY_SECTION, "key_scores", "fingerprint")


class Space(NamedTuple):
    """The principal components of a library's standardised summaries."""

    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, summaries: Sequence[Arrays]) -> "Space":
        values = _side_by_side(summaries)
        streams = _streams(summaries[0])
        by_stream = [1.0 if name.startswith("texture") else LEARNT_WEIGHT for name in streams]
        weights = np.repeat(by_stream, [summaries[0][name].shape[1] for name in streams]).astype(np.float32)
        mean, deviation = values.mean(0), values.std(0)
        scale = (deviation > 1e-6) / deviation.clip(min=1e-6)
        values = ((values - mean) * scale).clip(-OUTLIER, OUTLIER) * weights
        # Subspace iteration finds the leading axes in a tenth of the time of a full decomposition.
        basis = np.random.default_rng(0).standard_normal((values.shape[1], 2 * DIMS), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(values.T @ (values @ basis))[0]
        variances, rotation = np.linalg.eigh((scores := values @ basis).T @ scores)
        kept = np.argsort(-variances)[: max(1, min(DIMS, len(values) - 1))]
        axes = basis @ rotation[:, kept] / variances[kept].clip(min=1e-3) ** (WHITENING / 2)
        return cls(mean, scale, np.pad(weights[:, None] * axes, ((0, 0), (0, DIMS - len(kept)))))

    def vectors(self, summaries: Sequence[Arrays]) -> np.ndarray:
        """Return `(songs, DIMS)` at unit length, so that the product of two is their cosine."""
        return unit(((_side_by_side(summaries) - self.mean) * self.scale).clip(-OUTLIER, OUTLIER) @ self.axes)


class Sounds:
    """The vectors of the songs that have summaries with some settings. The index keeps them if it can be written."""

    def __init__(self, index: Index, settings: FeatureSettings) -> None:
        self._index, self._database, self._settings = index, index.database, settings
        self._name = "; ".join(recipes(settings).values())
        self._fingerprints = recipes(replace(settings, sets=("fingerprint",)))["fingerprint"]
        self._space: Space | None = None

    @property
    def space(self) -> Space:
        """The space of the vectors that `of` gave last."""
        if self._space is None:
            stored = self._database.value("SELECT axes FROM spaces WHERE features = ?", self._name)
            self._space = Space(**np.load(io.BytesIO(stored)))
        return self._space

    def of(self, songs: np.ndarray) -> np.ndarray:
        """Return the vectors of songs by their numbers, and make those that are missing. With no summary, it is 0."""
        statement = """SELECT spaces.id, songs, page, vectors FROM spaces CROSS JOIN vectors ON space = spaces.id
            WHERE features = ?"""
        stored, self._space = self._database.execute(statement, self._name), None
        count = 1 + max(songs.max(initial=0) // PAGE, *(page for _, _, page, _ in stored), 0)
        pages = np.zeros((count, PAGE, DIMS), np.int8)
        for _, _, page, values in stored:
            pages[page] = np.frombuffer(values, pages.dtype).reshape(PAGE, DIMS)
        vectors = pages.reshape(-1, DIMS)
        is_known = vectors.view(np.int64).any(1)
        if new := self._index.with_summaries(self._settings, np.unique(songs[~np.take(is_known, songs)]).tolist()):
            number, fitted = stored[0][:2] if stored else (None, 0)
            if is_known.sum() + len(new) > REFIT_GROWTH * fitted:
                number, new = None, sorted([*new, *np.flatnonzero(is_known).tolist()])
                self._space = Space.fit(self._summaries(new[:: -(-len(new) // MOST_FITTED)]))
            for start in track(range(0, len(new), PAGE), "Placing songs"):
                batch = new[start : start + PAGE]
                vectors[batch] = (self.space.vectors(self._summaries(batch)) * FULL_SCALE).round()
            if self._database.writable:
                self._keep(number, new, pages)
        return np.multiply(vectors[songs], 1 / FULL_SCALE, dtype=np.float32)

    def place_all(self) -> None:
        """Make the vectors of all songs that lack one."""
        self.of(np.array([song for (song,) in self._database.rows("SELECT id FROM songs")], int))

    def fingerprint(self, song: int) -> np.ndarray:
        """Return `(steps, dims)`, with no steps if the index lacks it."""
        statement = "SELECT streams FROM summaries JOIN recipes ON id = recipe WHERE song = ? AND name = ?"
        stored = self._database.value(statement, song, self._fingerprints)
        return (unpack(stored) if stored else {}).get("fingerprint", np.zeros((0, 0)))

    def _keep(self, number: int | None, songs: list[int], pages: np.ndarray) -> None:
        """Store the pages of some songs under the space of that number, or under a new one that replaces it."""
        with self._database.transaction():
            if number is None:
                np.savez(packed := io.BytesIO(), **self.space._asdict())
                self._database.execute("DELETE FROM spaces WHERE features = ?", self._name)
                self._database.execute("DELETE FROM vectors WHERE space NOT IN (SELECT id FROM spaces)")
                number = self._database.insert("spaces", None, self._name, len(songs), packed.getvalue())
            rows = ((number, page, pages[page].tobytes()) for page in {song // PAGE for song in songs})
            self._database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def _summaries(self, songs: Iterable[int]) -> list[Arrays]:
        return [summary for summary in self._index.summaries(self._settings, songs) if summary]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9)


def path_between(
    vectors: np.ndarray, ends: np.ndarray, rows: np.ndarray, take: Callable[[int], bool], is_full: Callable[[], bool]
) -> list[int]:
    """Return some `rows` in an order that leads in small steps from one of the vectors `ends` to the other.

    The longest step is split again and again, at the song whose distances to both of its sides have the least sum of
    squares among those that `take` accepts.
    """
    middles = unit(np.linspace(ends[0], ends[1], 5))
    rows = rows[np.argsort(-(vectors @ middles.T).max(1)[rows])[:MOST_ON_THE_WAY]]
    candidates, is_open = vectors[rows], np.ones(len(rows), bool)
    stops, path = ends, [-1, -1]
    while is_open.any() and not is_full():
        step = int((stops[:-1] * stops[1:]).sum(1).argmin())
        near = candidates @ stops[step : step + 2].T
        # The nearer side counts for less, or the path would huddle at its ends.
        for best in np.argsort(-(near.sum(1) + near.min(1))).tolist():
            if is_open[best]:
                is_open[best] = False
                if take(int(rows[best])):
                    stops = np.insert(stops, step + 1, candidates[best], axis=0)
                    path.insert(step + 1, int(rows[best]))
                    break
    return [path[place] for place in smoothest(1 - stops @ stops.T, keep_last=True)[1:-1]]


def _streams(summary: Arrays) -> list[str]:
    return sorted(name for name in summary if name not in _UNLIKE_SOUND) or sorted(summary)


def _side_by_side(summaries: Sequence[Arrays]) -> np.ndarray:
    columns = [np.stack([summary[name][0] for summary in summaries]) for name in _streams(summaries[0])]
    return np.concatenate(columns, 1, dtype=np.float32)
