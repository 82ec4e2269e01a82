"""Paired bootstrap intervals. Groups are drawn whole, since one artist's songs are not independent."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from collannot_torch.labels import LabelTable
from collannot_torch.labels.measures import Measures, Predicted

RESAMPLES = 1000
MEASURES = ("f", "macro_f", "auc", "mean_average_precision")

_CELLS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Interval:
    """A difference in percentage points, with the central 95% of its resampled values."""

    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    """`tagger` minus `baseline`, in each of `MEASURES`."""

    tagger: str
    baseline: str
    intervals: dict[str, Interval]


def differences(
    table: LabelTable, predictions: Mapping[str, Predicted], measures: Mapping[str, Measures], seed: int
) -> list[Difference]:
    """Each tagger against each earlier one, all on the same resamples."""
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
            draws[name].append(resampled(table, predicted, weights))
    found = []
    for baseline, tagger in combinations(predictions, 2):
        gaps = torch.cat(draws[tagger], 1) - torch.cat(draws[baseline], 1)
        bounds = gaps.nanquantile(torch.tensor([0.025, 0.975]), dim=1).T.tolist()
        intervals = {
            name: Interval(getattr(measures[tagger], name) - getattr(measures[baseline], name), low, high)
            for name, (low, high) in zip(MEASURES, bounds, strict=True)
        }
        found.append(Difference(tagger, baseline, intervals))
    return found


def resampled(table: LabelTable, predicted: Predicted, weights: Tensor) -> Tensor:
    """`(MEASURES, resamples)`, from `(groups, resamples)` that says how often each group was drawn.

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


def _ranking(weights: Tensor, groups: np.ndarray, scores: np.ndarray, present: np.ndarray) -> list[Tensor]:
    """One label's number of songs, ROC-AUC and average precision, each `(resamples,)`.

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
    """`(count, resamples)`: the weight of the songs in each bin, from each song's group and bin."""
    keys, songs = np.unique(bins * len(weights) + groups, return_counts=True)
    starts = np.searchsorted(keys, np.arange(count) * len(weights))
    members, offsets, repeats = map(torch.from_numpy, (keys % len(weights), starts, songs.astype(np.float32)))
    return embedding_bag(members, weights, offsets, mode="sum", per_sample_weights=repeats)
