import math
from dataclasses import astuple

import numpy as np
import pytest
from sklearn import metrics

from collannot_torch.evaluation import Predicted, measure


def agreement(true, chosen):
    return 100 * np.array(metrics.precision_recall_fscore_support(true, chosen, average="binary", zero_division=0)[:3])


def test_pooled_measures_match_scikit_learn(table, predicted):
    ours = measure(table, predicted)
    for found, span in [
        (ours, slice(7)),
        (ours.by_category["genre"], slice(3)),
        (ours.by_category["mood"], slice(3, 7)),
    ]:
        known = table.known[:, span]
        expected = agreement(table.present[:, span][known], predicted.chosen[:, span][known])
        assert (found.precision, found.recall, found.f) == pytest.approx(expected)


def test_label_measures_match_scikit_learn_and_skip_a_label_that_no_song_has(table, predicted):
    ours, rows = measure(table, predicted), []
    for place, (category, label) in enumerate(table.vocabulary.labels[:-1]):
        true, scores, chosen = (part[table.known[:, place], place] for part in (table.present, *predicted))
        ranking = 100 * metrics.roc_auc_score(true, scores), 100 * metrics.average_precision_score(true, scores)
        rows.append([*agreement(true, chosen), *ranking, true.sum()])
        assert astuple(ours.by_label[category][label]) == pytest.approx(rows[-1])
    assert (ours.macro_f, ours.auc, ours.mean_average_precision) == pytest.approx(np.mean(rows, 0)[2:5])
    assert math.isnan(ours.by_label["mood"]["g"].auc)


def test_song_measures_match_scikit_learn(table, predicted):
    ours = measure(table, predicted).per_song
    parts = zip(table.known, table.present, *predicted, strict=True)
    songs = [(true[known], scores[known], chosen[known]) for known, true, scores, chosen in parts if true.any()]
    assert astuple(ours)[:3] == pytest.approx(np.mean([agreement(true, chosen) for true, _, chosen in songs], 0))
    aucs = [metrics.roc_auc_score(true, scores) for true, scores, _ in songs if not true.all()]
    assert ours.auc == pytest.approx(100 * np.mean(aucs))
    for n, precision in ours.precision_at.items():
        shares = [true[np.argsort(-scores, kind="stable")][:n].mean() for true, scores, _ in songs]
        assert precision == pytest.approx(100 * np.mean(shares))


def test_one_label_of_one_song_can_be_measured(table):
    alone = table.subset([table.present[:, 0].argmax()]).with_labels(np.arange(7) == 0)
    found = measure(alone, Predicted(np.ones((1, 1)), alone.present))
    assert (found.f, found.per_song.f) == (100, 100) and math.isnan(found.auc)
