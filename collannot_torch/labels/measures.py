"""The measures of Duan et al. 2008, Section 5, of MIREX's tag task, and of regression. Unknown cells count in none."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from collannot_torch.labels.table import LabelTable

PRECISION_AT = (3, 6, 9, 12, 15)
CALIBRATION_BINS = 10
SONGS_AT_ONCE = 256
"""Ranking a song's labels takes a dozen numbers for each, which is gigabytes for a large table at once."""


class Predicted(NamedTuple):
    """What a tagger said about a table's rows. Both are `(rows, labels)`, in the table's order."""

    scores: np.ndarray
    chosen: np.ndarray


@dataclass(frozen=True)
class Agreement:
    """Percentages. The precision of nothing chosen is 0."""

    precision: float
    recall: float
    f: float


@dataclass(frozen=True)
class LabelMeasures(Agreement):
    auc: float
    average_precision: float
    songs: int
    """How many songs have the label."""


@dataclass(frozen=True)
class SongMeasures(Agreement):
    """Means over the songs that have a label (Duan et al. 2008, Table 4; MIREX's per-clip measures)."""

    auc: float
    precision_at: dict[int, float]
    """The share of true labels among a song's N highest scores, or among all known ones if those are fewer."""


@dataclass(frozen=True)
class Regression:
    """How well numbers were predicted. These are no percentages, and `rmse` is in the target's own units."""

    r2: float
    correlation: float
    rmse: float
    songs: int


@dataclass(frozen=True)
class Measures(Agreement):
    """Percentages, NaN where undefined. `precision`, `recall` and `f` pool all decisions (Table 3, Overall)."""

    macro_f: float
    """The mean over labels that some song has: MIREX's per-tag F."""
    auc: float
    """The mean over labels that some song has and some song lacks."""
    mean_average_precision: float
    per_song: SongMeasures
    by_category: dict[str, Agreement]
    """The decisions pooled over each category's labels (Table 3)."""
    by_label: dict[str, dict[str, LabelMeasures]]
    accuracy: dict[str, float]
    """For each category that takes one label at most, the share of songs for which it is right."""
    calibration_error: dict[str, float]
    """For each category, the expected calibration error of its probabilities."""
    r2: float
    """The mean R² of the continuous targets."""
    by_value: dict[str, Regression]
    by_soft_label: dict[str, Regression]
    """The probabilities against the targets, for each label that has targets between 0 and 1."""


def measure(table: LabelTable, predicted: Predicted, values: np.ndarray | None = None) -> Measures:
    """Measure predicted labels, and `values`, `(rows, values)`, against a table. A soft label counts from 0.5 on."""
    scores, chosen = np.asarray(predicted.scores, np.float64), np.asarray(predicted.chosen, bool) & table.known
    present, known, vocabulary = table.present, table.known, table.vocabulary
    spans = {category.name: span for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True)}
    counts, songs = _counts(chosen, present, 0), present.sum(0)
    agreement = _agreement(counts)
    columns = zip(scores.T, present.T, known.T, strict=True)
    ranking = np.array([_ranking(score[rows], truth[rows]) for score, truth, rows in columns]).reshape(-1, 2)
    by_label: dict[str, dict[str, LabelMeasures]] = {name: {} for name in spans}
    for (category, label), row, count in zip(vocabulary.labels, np.c_[agreement, ranking], songs, strict=True):
        by_label[category][label] = LabelMeasures(*[*row.tolist(), int(count)])
    targets = np.where(known, table.targets, np.nan)
    soft = np.flatnonzero(((targets > 0) & (targets < 1)).any(0))
    numbers = () if values is None else zip(vocabulary.value_names, np.asarray(values).T, table.values.T, strict=True)
    by_value = {name: _regression(guess, truth) for name, guess, truth in numbers}
    precision, recall, f = _agreement(counts.sum(0)).tolist() if len(vocabulary) else [np.nan] * 3
    wrong = chosen != present
    return Measures(
        precision,
        recall,
        f,
        macro_f=_mean(agreement[songs > 0, 2]),
        auc=_mean(ranking[:, 0]),
        mean_average_precision=_mean(ranking[:, 1]),
        per_song=_per_song(scores, chosen, present, known),
        by_category={name: Agreement(*_agreement(counts[span].sum(0)).tolist()) for name, span in spans.items()},
        by_label=by_label,
        accuracy={
            category.name: 100 * _mean(~wrong[known[:, span].any(1), span].any(1))
            for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True)
            if category.most == 1
        },
        calibration_error={name: _calibration_error(scores[:, span], targets[:, span]) for name, span in spans.items()},
        r2=_mean(np.array([regression.r2 for regression in by_value.values()])),
        by_value=by_value,
        by_soft_label={vocabulary.names[place]: _regression(scores[:, place], targets[:, place]) for place in soft},
    )


def _mean(numbers: np.ndarray) -> float:
    """Return the mean of the numbers that are not NaN, or NaN if there are none."""
    numbers = numbers[~np.isnan(numbers)]
    return float(numbers.mean()) if numbers.size else np.nan


def _counts(chosen: np.ndarray, present: np.ndarray, axis: int) -> np.ndarray:
    """Return true positives, false positives and false negatives, summed over one axis, along a new last one."""
    return np.stack([mask.sum(axis) for mask in (chosen & present, chosen & ~present, ~chosen & present)], -1)


def _agreement(counts: np.ndarray) -> np.ndarray:
    """Return precision, recall and F (Duan et al. 2008, Eq. 12) along the last axis."""
    hits, wrong, missed = counts.T
    return (100 * hits / np.maximum([hits + wrong, hits + missed, hits + (wrong + missed) / 2], 0.5)).T


def _ranking(scores: np.ndarray, present: np.ndarray) -> tuple[float, float]:
    """Return the ROC-AUC and the average precision of one label. Equal scores share a threshold."""
    positives, negatives = np.sort(scores[present]), np.sort(scores[~present])
    if not positives.size:
        return np.nan, np.nan
    below, up_to = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    found = positives.size - np.searchsorted(positives, positives)
    auc = (below + up_to).mean() / (2 * negatives.size) if negatives.size else np.nan
    return 100 * auc, 100 * (found / (found + negatives.size - below)).mean()


def _per_song(scores: np.ndarray, chosen: np.ndarray, present: np.ndarray, known: np.ndarray) -> SongMeasures:
    batches = _batches(np.flatnonzero(present.any(1)))
    songs = np.concatenate([_each_song(scores[rows], chosen[rows], present[rows], known[rows]) for rows in batches])
    precision, recall, f, auc, *at = map(_mean, songs.T)
    return SongMeasures(precision, recall, f, auc, dict(zip(PRECISION_AT, at, strict=True)))


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) // SONGS_AT_ONCE)


def _each_song(scores: np.ndarray, chosen: np.ndarray, present: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return a row for each song: its precision, recall, F, ROC-AUC and the precisions at `PRECISION_AT`."""
    order = np.argsort(np.where(known, -scores, np.inf), axis=1, kind="stable")
    scores, ranked, absent = (np.take_along_axis(part, order, 1) for part in (scores, present, known & ~present))
    at = [100 * ranked[:, :n].sum(1) / np.minimum(known.sum(1), n) for n in PRECISION_AT]
    # A true label loses to the absent ones above its run of equal scores, and half loses to those within it.
    starts, through = np.diff(scores, prepend=np.inf) != 0, absent.cumsum(1)
    above = np.maximum.accumulate(np.where(starts, through - absent, 0), 1)
    within = np.minimum.accumulate(np.where(np.roll(starts, -1, 1), through, scores.shape[1])[:, ::-1], 1)[:, ::-1]
    pairs = 2 * ranked.sum(1) * absent.sum(1)
    auc = 1 - ((above + within) * ranked).sum(1) / np.where(pairs > 0, pairs, np.nan)
    return np.column_stack([_agreement(_counts(chosen, present, 1)), 100 * auc, *at])


def _calibration_error(scores: np.ndarray, targets: np.ndarray) -> float:
    """Return the mean gap between probability and frequency over bins of equal width (Naeini et al. 2015)."""
    known, gaps = ~np.isnan(targets), np.zeros(CALIBRATION_BINS)
    if not known.any() or not ((scores >= 0) & (scores <= 1)).all(where=known):
        return np.nan
    for rows in _batches(np.arange(len(scores))):
        said, true = scores[rows][known[rows]], targets[rows][known[rows]]
        bins = np.minimum(said * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        gaps += np.bincount(bins, said - true, CALIBRATION_BINS)
    return 100 * float(np.abs(gaps).sum() / known.sum())


def _regression(predicted: np.ndarray, targets: np.ndarray) -> Regression:
    predicted, targets = (part[~np.isnan(targets)].astype(np.float64) for part in (predicted, targets))
    error = _mean((predicted - targets) ** 2)
    varies = targets.size > 0 and np.ptp(targets) > 0
    correlation = float(np.corrcoef(predicted, targets)[0, 1]) if varies and np.ptp(predicted) > 0 else np.nan
    return Regression(1 - error / float(targets.var()) if varies else np.nan, correlation, error**0.5, targets.size)
