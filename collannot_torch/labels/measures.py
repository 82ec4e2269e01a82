"""The measures of Duan et al. 2008, Section 5, and of MIREX's tag task. Unknown cells count for nothing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_average_precision, multilabel_stat_scores

from collannot_torch.labels import LabelTable

PRECISION_AT = (3, 6, 9, 12, 15)


class Predicted(NamedTuple):
    """What a tagger said about a table's songs. Both are `(songs, labels)`, in the table's order."""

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
class Measures(Agreement):
    """Percentages, NaN where undefined. `precision`, `recall` and `f` pool all decisions (Table 3, Overall)."""

    macro_f: float
    """The mean over labels that some song has: MIREX's per-tag F."""
    auc: float
    """The mean over labels that some song has and some song lacks."""
    mean_average_precision: float
    per_song: SongMeasures
    by_category: dict[str, Agreement]
    """Pooled over each category's labels (Table 3)."""
    by_label: dict[str, dict[str, LabelMeasures]]


def measure(table: LabelTable, predicted: Predicted) -> Measures:
    scores, chosen = torch.tensor(predicted.scores), torch.tensor(predicted.chosen)
    present, known = torch.tensor(table.present), torch.tensor(table.known)
    counts = _counts(chosen, present, known)
    agreement = _agreement(counts)
    ranking = torch.tensor([_ranking(s[k], p[k]) for s, p, k in zip(scores.T, present.T, known.T, strict=True)])
    songs = present.sum(0)
    by_label: dict[str, dict[str, LabelMeasures]] = {}
    for (category, label), values, count in zip(
        table.vocabulary.labels, torch.cat([agreement, ranking], 1).tolist(), songs.tolist(), strict=True
    ):
        by_label.setdefault(category, {})[label] = LabelMeasures(*[*values, count])
    auc, average_precision = ranking.nanmean(0).tolist()
    labelled = present.any(1)
    return Measures(
        **vars(_pooled(counts)),
        macro_f=agreement[songs > 0, 2].mean().item(),
        auc=auc,
        mean_average_precision=average_precision,
        per_song=_per_song(scores[labelled], chosen[labelled], present[labelled], known[labelled]),
        by_category={
            category.name: _pooled(counts[span])
            for category, span in zip(table.vocabulary.categories, table.vocabulary.spans, strict=True)
        },
        by_label=by_label,
    )


def _counts(chosen: Tensor, present: Tensor, known: Tensor) -> Tensor:
    """`(columns, 3)`: true positives, false positives and false negatives."""
    target = present.char().masked_fill(~known, -1)
    counts = multilabel_stat_scores(chosen, target, chosen.shape[1], average=None, ignore_index=-1, validate_args=False)
    return counts.reshape(-1, 5)[:, [0, 1, 3]].double()


def _agreement(counts: Tensor) -> Tensor:
    """Precision, recall and F (Duan et al. 2008, Eq. 12) along the last axis."""
    hits, wrong, missed = counts.unbind(-1)
    totals = torch.stack([hits + wrong, hits + missed, hits + (wrong + missed) / 2], -1)
    return (100 * hits[..., None] / totals).nan_to_num()


def _pooled(counts: Tensor) -> Agreement:
    return Agreement(*_agreement(counts.sum(0)).tolist())


def _ranking(scores: Tensor, present: Tensor) -> tuple[float, float]:
    """ROC-AUC and average precision of one label."""
    if not present.any():
        return torch.nan, torch.nan
    # torchmetrics would squash scores outside [0, 1] with a sigmoid, and large ones would tie.
    ranks = scores.unique(return_inverse=True)[1].double() / len(scores)
    auc = torch.nan if present.all() else binary_auroc(ranks, present.long(), validate_args=False)
    return 100 * float(auc), 100 * float(binary_average_precision(ranks, present.long(), validate_args=False))


def _per_song(scores: Tensor, chosen: Tensor, present: Tensor, known: Tensor) -> SongMeasures:
    absent = known & ~present
    rivals = scores.masked_fill(~absent, torch.inf).sort().values
    beaten = torch.searchsorted(rivals, scores) + torch.searchsorted(rivals, scores, right=True)
    auc = (beaten * present).sum(1).double() / (2 * present.sum(1) * absent.sum(1))
    order = scores.masked_fill(~known, -torch.inf).argsort(descending=True, stable=True)
    best = present.gather(1, order[:, : max(PRECISION_AT)]).double()
    at = {n: 100 * (best[:, :n].sum(1) / known.sum(1).clamp(max=n)).mean().item() for n in PRECISION_AT}
    precision, recall, f = _agreement(_counts(chosen.T, present.T, known.T)).mean(0).tolist()
    return SongMeasures(precision, recall, f, 100 * auc.nanmean().item(), at)
