"""Files that hold one recording: songs that sound alike are the suspects, and their fingerprints decide."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress, islice, pairwise
from pathlib import Path
from typing import TypedDict

import numpy as np

from collannot_torch.errors import AudioError
from collannot_torch.io.progress import track
from collannot_torch.library.collection import Collection
from collannot_torch.library.search.similarity import Sounds

SUSPECTS = 3
PAIRS_AT_ONCE = 256
MOST_TRIMMED_SHARE, MOST_TRIMMED_SECONDS = 0.35, 30.0
"""A copy is shorter by no more than either. A radio edit or an excerpt is not a copy."""

SECTION_STEPS = 60
"""Fingerprints are compared in pieces of 30 s, as songs are heard, so that sections left unheard shift nothing."""

EDGE_STEPS = 2
"""The steps at each end of a piece, whose smoothing lacks what lay beyond it."""

FULL_RATE = 44_100
"""A lossless copy with a lower sample rate has lost sound that can be heard."""

PHASES = 8
FEWEST_STEPS = 4
MOST_ERROR, LEAST_ERROR, MOST_ERROR_SHARE = 4.8, 3.5, 0.6
"""Pieces agree if their root mean square difference is under the first. In music that barely moves, it must also be
under that share of their own movement, or under the second. Codecs cause about 1, and a quiet singer over 8."""


class Copy(TypedDict, total=False):
    """One file of a recording, or one track of a file."""

    file_id: int
    path: str
    track: int
    duration: float
    codec: str
    lossless: bool
    kbps: int
    sample_rate: int
    size: int


class Duplicates(TypedDict):
    """The copies of one recording, the best first."""

    paths: list[str]
    best: str
    copies: list[Copy]


class Copies:
    """Tells which rows of a collection hold the same recording."""

    def __init__(self, songs: Collection, sounds: Sounds | None, vectors: Callable[[], np.ndarray]) -> None:
        """Without `sounds`, only files with the very same audio are found."""
        self.songs = songs
        self._sounds, self._vectors = sounds, vectors
        self._pieces = lru_cache(2**17)(self._read_pieces)

    def groups(self) -> list[Duplicates]:
        """Return every recording of which several copies are on the disk, in the order of their paths."""
        ids, firsts, owners = np.unique(self.songs.song_ids, return_index=True, return_inverse=True)
        leaders = list(range(len(ids)))

        def leader(song: int) -> int:
            while leaders[song] != song:
                leaders[song] = song = leaders[leaders[song]]
            return song

        for row in firsts[
            : self._pieces.cache_info().maxsize
        ].tolist():  # In the index's order, they are read far sooner.
            self._pieces(row)
        suspects = _suspects(self._vectors()[firsts], self.songs.numbers("duration")[firsts])
        while pairs := list(islice(suspects, PAIRS_AT_ONCE)):
            for first, second in compress(pairs, self._agree(firsts[pairs].tolist())):
                leaders[leader(first)] = leader(second)
        recordings: dict[int, list[int]] = {}
        for row, song in enumerate(owners.tolist()):
            recordings.setdefault(leader(song), []).append(row)
        groups = []
        for rows in (rows for rows in recordings.values() if rows[1:]):
            copies = [copy for row, copy in self.ranked(rows) if self.songs.is_on_disk(row)]
            paths = [copy["path"] for copy in copies]
            groups += [Duplicates(paths=paths, best=paths[0], copies=copies)] if copies[1:] else []
        return groups

    def find(self, row: int, others: Sequence[int]) -> int | None:
        """Return the place among `others` of a row that holds the same recording as `row`."""
        rows, durations = np.array(others, int), self.songs.numbers("duration")
        if (same := self.songs.song_ids[rows] == self.songs.song_ids[row]).any():
            return int(same.argmax())
        (places,) = _may_be_trimmed(durations[rows], durations[row]).nonzero()
        if len(places) > SUSPECTS:
            places = places[np.argsort(-self._vectors()[rows[places]] @ self._vectors()[row])[:SUSPECTS]]
        return next(compress(places.tolist(), self._agree((row, other) for other in rows[places].tolist())), None)

    def ranked(self, rows: Iterable[int]) -> list[tuple[int, Copy]]:
        """Return copies with their descriptions, the best first: lossless, then by rate, length and tags."""

        def quality(pair: tuple[int, Copy]) -> tuple[object, ...]:
            row, copy = pair
            # Rates within about a tenth of each other are one rate, and then the untrimmed copy is better.
            rate = round(5 * np.log2(1 + copy.get("kbps", 0)))
            rate = min(copy["sample_rate"], FULL_RATE) if copy.get("lossless") else rate
            is_named = self.songs.column("title")[row] is not None
            return "codec" in copy, copy.get("lossless", False), rate, round(copy["duration"], 0), is_named

        return sorted(((row, self._describe(row)) for row in rows), key=quality, reverse=True)

    def _agree(self, pairs: Iterable[Sequence[int]]) -> np.ndarray:
        by_length = (sorted(pair, key=self.songs.numbers("duration").__getitem__) for pair in pairs)
        return same_recordings([(self._pieces(shorter), self._pieces(longer)) for shorter, longer in by_length])

    def _read_pieces(self, row: int) -> list[np.ndarray]:
        return pieces_of(self._sounds.fingerprint(int(self.songs.song_ids[row])) if self._sounds else np.zeros((0, 0)))

    def _describe(self, row: int) -> Copy:
        from collannot_torch.audio.container import open_container
        from collannot_torch.audio.files import open_audio

        copy = Copy(**self.songs.address(row), duration=float(self.songs.numbers("duration")[row]))
        try:
            with open_audio(copy["path"]) as file, open_container(file) as container:
                stream, size = container.streams.audio[0], Path(copy["path"]).stat().st_size
                codec = stream.codec_context.codec
                rate = stream.codec_context.bit_rate or container.bit_rate or 0
                lossless = codec.lossless and not codec.lossy
                copy |= Copy(codec=codec.canonical_name, lossless=lossless, kbps=round(rate / 1000), size=size)
                return copy | Copy(sample_rate=stream.codec_context.sample_rate)
        except (AudioError, OSError, IndexError):
            return copy


def pieces_of(fingerprint: np.ndarray) -> list[np.ndarray]:
    """Cut `(steps, dims)` as its song was cut into sections, of which the last may be half as long again."""
    starts = range(0, max(len(fingerprint) - SECTION_STEPS // 2, 1), SECTION_STEPS)
    return [fingerprint[start:end] for start, end in pairwise([*starts, len(fingerprint)])]


def same_recordings(pairs: Sequence[tuple[list[np.ndarray], list[np.ndarray]]]) -> np.ndarray:
    """Return for each pair of fingerprints whether every piece of the shorter is found in a piece of the longer.

    A piece that straddles two of the other's lies half in one of them. A clip of one piece has no such excuse.
    """
    same = np.array([min(len(one[0]), len(other[0])) >= FEWEST_STEPS + 2 * EDGE_STEPS for one, other in pairs], bool)
    for number in range(max((len(shorter) for shorter, _ in pairs), default=0)):
        missing = {pair for pair in np.flatnonzero(same).tolist() if number < len(pairs[pair][0])}
        for at in (number, number + 1, number - 1):
            by_shape = defaultdict(list)
            for pair in missing:
                shorter, longer = pairs[pair]
                if 0 <= at < len(longer):
                    by_shape[len(shorter[number]), len(longer[at]), 0.42 if longer[1:] else 0.75].append(pair)
            for (_, _, share), alike in by_shape.items():
                steps = np.array([pairs[pair][0][number] for pair in alike], np.float32)[:, EDGE_STEPS:-EDGE_STEPS]
                needed = max(FEWEST_STEPS, share * min(steps.shape[1], SECTION_STEPS - 2 * EDGE_STEPS))
                errors = _least_errors(steps, np.array([pairs[pair][1][at] for pair in alike], np.float32), needed)
                movement = MOST_ERROR_SHARE * np.sqrt(steps.var(1).mean(1))
                missing.difference_update(compress(alike, errors < movement.clip(LEAST_ERROR, MOST_ERROR)))
        same[list(missing)] = False
    return same


def _least_errors(steps: np.ndarray, pieces: np.ndarray, needed: float) -> np.ndarray:
    """Return each pair's least root mean square difference over all shifts, in eighths of a step, that overlap enough.

    `steps` and `pieces` are `(pairs, steps, dims)`.
    """
    (pairs, count, dims), weights = steps.shape, _interpolation(pieces.shape[1])
    other = len(weights) // PHASES
    # With two more columns each, one product gives the squared distances |a|² + |b|² − 2ab.
    left, right = np.ones((pairs, count, dims + 2), np.float32), np.ones((pairs, dims + 2, len(weights)), np.float32)
    between = (pieces.swapaxes(1, 2).reshape(pairs * dims, -1) @ weights.T).reshape(pairs, dims, -1)
    left[:, ::-1, 2:], left[:, ::-1, 0] = -2 * steps, np.einsum("pij,pij->pi", steps, steps)
    right[:, 2:], right[:, 1] = between, np.einsum("pji,pji->pi", between, between)
    # With rows one step shorter than they are laid out, each diagonal of the distances becomes a column.
    squares, ones = np.zeros((count, (count + other) * PHASES), np.float32), np.ones(count, np.float32)
    shifts, overlaps = _shifts(count, other, needed)
    distances, diagonals = squares[:, : len(weights)], squares.ravel()[: -count * PHASES].reshape(count, -1)[:, shifts]
    sums = np.empty((pairs, len(overlaps)), np.float32)
    for pair in range(pairs):  # One pair's distances fill a core's cache.
        np.matmul(left[pair], right[pair], out=distances)
        np.matmul(ones, diagonals, out=sums[pair])
    return np.sqrt((sums / overlaps).min(1, initial=np.inf).clip(0) / dims)


@lru_cache(1024)
def _shifts(count: int, other: int, needed: float) -> tuple[slice, np.ndarray]:
    """Return the shifts, in eighths of a step, at which two series of these lengths overlap enough, and by how much."""
    overlaps = np.convolve(np.ones(count), np.ones(other)).repeat(PHASES)
    first = int((overlaps >= needed).argmax())
    shifts = slice(first, first + int((overlaps >= needed).sum()))
    return shifts, overlaps[shifts]


@cache
def _interpolation(steps: int) -> np.ndarray:
    """Return the Lanczos weights `(inner steps × PHASES, steps)` that give a piece's values between its steps."""
    times = np.arange(EDGE_STEPS * PHASES, (steps - EDGE_STEPS) * PHASES) / PHASES - 0.5
    distances = times[:, None] - np.arange(steps)
    weights = np.sinc(distances) * np.sinc(distances / 3) * (np.abs(distances) < 3)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _may_be_trimmed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) <= np.minimum(MOST_TRIMMED_SHARE * np.maximum(first, second), MOST_TRIMMED_SECONDS)


def _suspects(vectors: np.ndarray, durations: np.ndarray, block: int = 256) -> Iterator[tuple[int, int]]:
    """Pair each song with the few that sound most like it among those that are as long or a little longer."""
    order = np.argsort(durations)
    vectors, durations = vectors[order], durations[order]
    for start in track(range(0, len(order), block), "Comparing"):
        rows = np.arange(start, min(start + block, len(order)))
        longest = np.minimum(durations[rows] / (1 - MOST_TRIMMED_SHARE), durations[rows] + MOST_TRIMMED_SECONDS)
        ends = np.searchsorted(durations, longest, "right")
        likeness = vectors[rows] @ vectors[start : ends[-1]].T
        for line, end in enumerate(ends - start):
            likeness[line, : line + 1] = likeness[line, end:] = -np.inf
        for _ in range(SUSPECTS):
            best = rows - start, likeness.argmax(1)
            found = likeness[best] > -np.inf
            yield from zip(order[rows[found]].tolist(), order[start + best[1][found]].tolist(), strict=True)
            likeness[best] = -np.inf
