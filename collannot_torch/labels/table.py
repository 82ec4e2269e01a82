"""The one form in which the rest of the program sees labels, and how its songs are divided."""

import heapq
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from collannot_torch.labels.vocabulary import Vocabulary

WHOLE = (0.0, np.inf)
"""The stretch of a row that speaks of its whole file."""


class Column(NamedTuple):
    """What a column of a table was taken for."""

    file: str
    name: str
    role: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class LabelTable:
    """Each row speaks of a song, or of one stretch of a song."""

    songs: tuple[str, ...]
    """Each row's resolved path if `is_audio`, and otherwise its id."""
    is_audio: bool
    vocabulary: Vocabulary
    present: np.ndarray
    """`(rows, labels)`, true where a song has a label, or a soft label of 0.5 or more; never where it is unknown."""
    known: np.ndarray
    """`(rows, labels)`, false where a cell must count in no loss and no score."""
    groups: np.ndarray
    """`(rows,)`, integers from 0. Rows of one group stay on one side of a split."""
    folds: np.ndarray | None = None
    """`(rows,)`, integers from 0, and -1 for a song in no fold."""
    splits: np.ndarray | None = None
    """`(rows,)`, each `train`, `valid` or `test`."""
    soft: np.ndarray | None = None
    """`(rows, labels)` float32, every label's target from 0 to 1, if some lie in between."""
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    """`(rows, values)` float32, the continuous targets of `vocabulary.values`, NaN where they are unknown."""
    stretches: np.ndarray | None = None
    """`(rows, 2)`, each row's start and end in seconds, if some rows speak of less than their `WHOLE` file."""
    weights: np.ndarray | None = None
    """`(rows,)` float32, how much each row counts in training, if the table says so."""
    aliases: tuple[tuple[str, ...], ...] | None = None
    """Each row's other names in its table: its id, and its path as it is written there."""
    columns: tuple[Column, ...] = ()

    def __post_init__(self) -> None:
        if not self.values.size:
            object.__setattr__(self, "values", np.full((len(self), len(self.vocabulary.values)), np.nan, np.float32))

    def __len__(self) -> int:
        return len(self.songs)

    @cached_property
    def targets(self) -> np.ndarray:
        """`(rows, labels)` float32 from 0 to 1, which a model is trained towards."""
        return self.present.astype(np.float32) if self.soft is None else self.soft

    @cached_property
    def labelled(self) -> np.ndarray:
        """`(rows,)`, true where any label or value is known."""
        return self.known.any(1) | ~np.isnan(self.values).all(1)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """A name for each row that no other row has: its song, followed for a stretch by `#t=start,end`."""
        return self.songs if self.stretches is None else tuple(map(row_key, self.songs, self.stretches.tolist()))

    def subset(self, rows: Sequence[int] | np.ndarray) -> "LabelTable":
        """Return the rows that indices or a mask select, on the same label axis. Inferred counts are inferred anew."""
        rows = np.arange(len(self))[np.asarray(rows) if len(rows) else slice(0)]
        names = ("present", "known", "folds", "splits", "soft", "values", "stretches", "weights")
        arrays = {name: array[rows] for name in names if (array := getattr(self, name)) is not None}
        return replace(
            self,
            songs=tuple(self.songs[row] for row in rows),
            groups=np.unique(self.groups[rows], return_inverse=True)[1],
            aliases=self.aliases and tuple(self.aliases[row] for row in rows),
            **arrays,
        ).with_inferred_counts()

    def with_labels(self, kept: np.ndarray, values: np.ndarray | None = None) -> "LabelTable":
        """Return the same rows with the labels, and the values, that masks select. An emptied category is dropped."""
        values = np.ones(len(self.vocabulary.values), dtype=bool) if values is None else values
        vocabulary = replace(self.vocabulary.restricted(kept), values=tuple(compress(self.vocabulary.values, values)))
        return replace(
            self,
            vocabulary=vocabulary,
            present=self.present[:, kept],
            known=self.known[:, kept],
            soft=None if self.soft is None else self.soft[:, kept],
            values=self.values[:, values],
        ).with_inferred_counts()

    def with_inferred_counts(self) -> "LabelTable":
        """Unless they were declared, set counts to the fewest and most labels of a row, and ranges to the extremes."""
        if not self.vocabulary.inferred:
            return self
        categories, values = list(self.vocabulary.categories), list(self.vocabulary.values)
        for number, span in enumerate(self.vocabulary.spans):
            rows = self.known[:, span].any(1)
            # Soft labels' sums must also lie within the counts, or no marginals could meet them.
            counts = np.r_[self.present[rows, span].sum(1), self.targets[rows, span].sum(1).round(2)]
            if counts.size:
                fewest, most = math.floor(counts.min()), math.ceil(counts.max())
                categories[number] = replace(categories[number], fewest=fewest, most=most)
        for number, column in enumerate(self.values.T):
            if (seen := column[~np.isnan(column)]).size:
                values[number] = replace(values[number], low=float(str(seen.min())), high=float(str(seen.max())))
        return replace(self, vocabulary=replace(self.vocabulary, categories=tuple(categories), values=tuple(values)))

    def find_in(self, ids: Iterable[str]) -> list[str | None]:
        """Return each row's id among those of a feature file, or None where it has none.

        An id may be the row's key, its track id with or without a prefix such as `track_000`, or the end of its path
        with or without the extension. A name that several songs or several ids share matches none of them.
        """
        offered = set(ids)
        if offered.issuperset(self.keys):
            return list(self.keys)
        meanings = defaultdict(list)
        for name in offered:
            meanings[name.replace("\\", "/").removeprefix("./")].append(name)
        claims: list[str | None] = []
        for row, (song, key) in enumerate(zip(self.songs, self.keys, strict=True)):
            suffix = key.removeprefix(song)
            names = _other_names(song, self.aliases[row] if self.aliases else (), self.is_audio)
            found = next((meanings[name + suffix] for name in names if name + suffix in meanings), [])
            claims.append(found[0] if len(found) == 1 else None)
        claimants = defaultdict(set)
        for claim, key in zip(claims, self.keys, strict=True):
            claimants[claim].add(key)
        return [
            key if key in offered else claim if len(claimants[claim]) == 1 else None
            for claim, key in zip(claims, self.keys, strict=True)
        ]

    def rare_labels(self, fewest: int = 10) -> dict[str, int]:
        """Return the learnt labels that fewer than `fewest` rows have, each with its number of rows, rarest first."""
        learnt = [not category.follows for category in self.vocabulary.categories for _ in category.labels]
        counts = compress(zip(self.vocabulary.names, self.present.sum(0).tolist(), strict=True), learnt)
        return dict(sorted((pair for pair in counts if pair[1] < fewest), key=lambda pair: pair[1]))

    def describe(self) -> list[str]:
        """Return lines for people to read, which say what each column of each file was taken for."""
        width = min(max((len(column.name) for column in self.columns), default=0), 30)
        lines = []
        for file in dict.fromkeys(column.file for column in self.columns):
            own = (column for column in self.columns if column.file == file)
            lines += [file, *(f"  {c.name:{width}}  {c.role}{': ' * bool(c.detail)}{c.detail}" for c in own)]
        return lines


def row_key(song: str, stretch: Sequence[float]) -> str:
    return song if tuple(stretch) == WHOLE else f"{song}#t={stretch[0]:.10g},{stretch[1]:.10g}"


def _other_names(song: str, aliases: Sequence[str], is_path: bool) -> Iterable[str]:
    """Yield the names under which a feature file may keep a song, the most specific first."""
    names = [name.replace("\\", "/") for name in (song, *aliases)]
    yield from names
    yield from (number for name in names if (number := name.removeprefix("track_").lstrip("0")).isdecimal())
    yield from (f"track_{name:0>7}" for name in names if name.isdecimal())
    if is_path:
        parts = names[0].split("/")
        for start in range(len(parts)):
            yield (ending := "/".join(parts[start:]))
            yield os.path.splitext(ending)[0]  # noqa: PTH122 (a Path for each ending would be ten times as slow)


def group_folds(groups: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Return a fold from 0 to `count - 1` for each row, with each group whole and the folds about equally large.

    Large groups are placed first, equal ones in random order, each into the smallest fold so far. With fewer groups
    than `count`, the last folds stay empty.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    folds = np.empty(len(sizes), dtype=np.int64)
    loads = [(0, fold) for fold in range(count)]
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        load, fold = loads[0]
        folds[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return folds[members]
