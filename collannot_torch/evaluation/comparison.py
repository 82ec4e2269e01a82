"""Several taggers' predictions for one table, measured side by side, with paired bootstrap intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import embedding_bag

from collannot_torch.errors import CollannotError
from collannot_torch.labels import LabelTable
from collannot_torch.labels.measures import Measures, Predicted, measure

RESAMPLES = 1000
MEASURES = ("f", "macro_f", "auc", "mean_average_precision")

_CELLS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Interval:
    """A difference in the measure's own units, with the central 95% of its resampled values."""

    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """`tagger` minus `baseline`, in each of `MEASURES` if there are labels, and in `r2` if there are values."""

    tagger: str
    baseline: str
    intervals: dict[str, Interval]


@dataclass(frozen=True, eq=False)
class Evaluation:
    table: LabelTable
    """The songs, labels and values that were scored."""
    predictions: dict[str, Predicted]
    values: dict[str, np.ndarray]
    """Each tagger's continuous predictions, `(songs, values)`."""
    measures: dict[str, Measures]
    differences: list[Difference]
    protocol: str = "given predictions"
    failures: dict[str, str] = field(default_factory=dict)
    """Why each file that was left out could not be read."""
    trained_on: dict[str, int | None] = field(default_factory=dict)
    """How many of the scored songs each tagger was trained on, or None if its file does not record that."""


def compare(table: LabelTable, predictions: Mapping[str, Sequence[ArrayLike]], *, seed: int = 0) -> Evaluation:
    """Measure named predictions and their differences.

    Each is `(scores, chosen)`, both `(songs, labels)` in the table's order, and then its values, `(songs, values)`, if
    the table has continuous targets.
    """
    if not table.targets.any() and np.isnan(table.values).all():
        raise CollannotError("there is nothing to score: none of the songs has one of the labels")
    checked, values = {}, {}
    for name, (scores, chosen, *rest) in predictions.items():
        checked[name] = Predicted(np.asarray(scores, np.float64, "C"), np.asarray(chosen, bool))
        values[name] = np.asarray(rest[0] if rest else np.empty((len(table), 0)), np.float64)
        if any(part.shape != table.present.shape for part in checked[name]):
            raise CollannotError(f"{name}: scores and choices must both have the table's shape, {table.present.shape}")
        if values[name].shape != table.values.shape:
            raise CollannotError(f"{name}: the values must come third, in the table's shape, {table.values.shape}")
        if not (np.isfinite(checked[name].scores).all() and np.isfinite(values[name]).all()):
            raise CollannotError(f"{name}: some scores are NaN or infinite")
    measures = {name: measure(table, predicted, values[name]) for name, predicted in checked.items()}
    return Evaluation(table, checked, values, measures, _differences(table, checked, values, measures, seed))


def _differences(
    table: LabelTable,
    predictions: Mapping[str, Predicted],
    values: Mapping[str, np.ndarray],
    measures: Mapping[str, Measures],
    seed: int,
) -> list[Difference]:
    """Compare each tagger with each earlier one on the same resamples of whole groups, as songs of one are alike."""
    if len(predictions) < 2:
        return []
    groups = int(table.groups.max()) + 1
    generator = np.random.default_rng(seed)
    draws: dict[str, list[Tensor]] = {name: [] for name in predictions}
    step = max(1, _CELLS_AT_ONCE // groups)
    for start in range(0, RESAMPLES, step):
        counts = generator.multinomial(groups, np.full(groups, 1 / groups), min(step, RESAMPLES - start))
        weights = torch.tensor(counts.T, dtype=torch.float32).contiguous()
        for name, predicted in predictions.items():
            parts = [resampled(table, predicted, weights)] if len(table.vocabulary) else []
            parts += [resampled_r2(table, values[name], weights)] if table.vocabulary.values else []
            draws[name].append(torch.cat(parts))
    names = MEASURES * bool(len(table.vocabulary)) + ("r2",) * bool(table.vocabulary.values)
    found = []
    for baseline, tagger in combinations(predictions, 2):
        gaps = torch.cat(draws[tagger], 1) - torch.cat(draws[baseline], 1)
        bounds = gaps.nanquantile(torch.tensor([0.025, 0.975]), dim=1).T.tolist()
        intervals = {
            name: Interval(getattr(measures[tagger], name) - getattr(measures[baseline], name), low, high)
            for name, (low, high) in zip(names, bounds, strict=True)
        }
        found.append(Difference(tagger, baseline, intervals))
    return found


def resampled(table: LabelTable, predicted: Predicted, weights: Tensor) -> Tensor:
    """Return `(MEASURES, resamples)`, from `(groups, resamples)` that says how often each group was drawn.

    Every measure is a function of weighted song counts, so each label is sorted once and no resample is built.
    """
    per_label = []
    for present, known, scores, chosen in zip(table.present.T, table.known.T, *(x.T for x in predicted), strict=True):
        present, scores, chosen, groups = present[known], scores[known], chosen[known], table.groups[known]
        hits, said = _sums(weights, groups[chosen], (~present[chosen]).astype(np.int64), 2).cumsum(0)
        per_label.append(torch.stack([hits, said, *_ranking(weights, groups, scores, present)]))
    hits, said, true, auc, average_precision = torch.stack(per_label, 1)
    f = 2 * hits.sum(0) / (said + true).sum(0)
    macro_f = (2 * hits / (said + true)).masked_fill(true == 0, torch.nan)
    return 100 * torch.stack([f, macro_f.nanmean(0), auc.nanmean(0), average_precision.nanmean(0)])


def resampled_r2(table: LabelTable, values: np.ndarray, weights: Tensor) -> Tensor:
    """Return the mean R² in each resample, `(1, resamples)`."""
    truth = torch.tensor(table.values).double()
    centred = truth - truth.nanmean(0)
    terms = torch.stack([~truth.isnan(), centred, centred**2, (torch.tensor(values) - truth) ** 2]).nan_to_num()
    by_group = terms.new_zeros(4, len(weights), truth.shape[1]).index_add(1, torch.tensor(table.groups), terms)
    songs, total, squares, errors = by_group.mT @ weights.double()
    spread = squares - total**2 / songs
    return (1 - errors / spread).masked_fill(spread <= 1e-9 * squares, torch.nan).nanmean(0, keepdim=True).float()


def _ranking(weights: Tensor, groups: np.ndarray, scores: np.ndarray, present: np.ndarray) -> list[Tensor]:
    """Return one label's number of songs, ROC-AUC and average precision, each `(resamples,)`.

    The curves turn only at the scores of songs that have the label. Counted from the top, the others fall before such
    a level (bin 2k) or on it (bin 2k + 1).
    """
    levels, level = np.unique(-scores[present], return_inverse=True)
    bins = np.searchsorted(levels, -scores[~present]) + np.searchsorted(levels, -scores[~present], "right")
    positives = _sums(weights, groups[present], level, len(levels))
    negatives = _sums(weights, groups[~present], bins, 2 * len(levels) + 1).cumsum_(0)
    before, through = negatives[:-1:2], negatives[1::2]
    found, true = positives.cumsum(0), positives.sum(0)
    auc = 1 - (positives * (before + through)).sum(0) / (2 * true * negatives[-1])
    average_precision = (positives * found / (found + through).clamp_(min=1)).sum(0) / true
    return [true, auc, average_precision]


def _sums(weights: Tensor, groups: np.ndarray, bins: np.ndarray, count: int) -> Tensor:
    """Return the weight of the songs in each bin, `(count, resamples)`, from each song's group and bin."""
    keys, songs = np.unique(bins * len(weights) + groups, return_counts=True)
    starts = np.searchsorted(keys, np.arange(count) * len(weights))
    members, offsets, repeats = map(torch.from_numpy, (keys % len(weights), starts, songs.astype(np.float32)))
    return embedding_bag(members, weights, offsets, mode="sum", per_sample_weights=repeats)
