import math
from dataclasses import astuple

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr
from sklearn import metrics
from sklearn.calibration import calibration_curve

from collannot_torch.evaluation import Predicted, measure
from collannot_torch.evaluation.comparison import resampled_r2
from collannot_torch.labels import LabelTable
from collannot_torch.labels.vocabulary import Category, Value, Vocabulary


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr("collannot_torch.labels.measures.SONGS_AT_ONCE", 16)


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


def test_values_soft_labels_accuracy_and_calibration_equal_scikit_learn():
    random = np.random.default_rng(0)
    genre, soft = np.eye(3)[random.integers(3, size=200)], random.random((200, 1))
    targets, values = np.c_[genre, soft].astype(np.float32), random.normal(size=(200, 1)).astype(np.float32)
    scores, guesses = (0.3 * targets + 0.7 * random.random((200, 4))), values + random.normal(size=(200, 1))
    values[:20] = np.nan
    categories = Category("genre", tuple("abc"), 1, 1), Category("mood", ("sad",), 0, 1)
    vocabulary = Vocabulary(categories, values=(Value("valence", -9, 9),))
    rows = np.arange(200)
    table = LabelTable(
        (*map(str, rows),), False, vocabulary, targets >= 0.5, targets >= 0, rows, soft=targets, values=values
    )
    chosen = np.c_[np.eye(3)[scores[:, :3].argmax(1)], scores[:, 3] > 0.5] > 0
    found = measure(table, Predicted(scores, chosen), guesses)

    for fit, truth, guess in [
        (found.by_value["valence"], values[20:, 0], guesses[20:, 0]),
        (found.by_soft_label["mood.sad"], targets[:, 3], scores[:, 3]),
    ]:
        expected = (
            metrics.r2_score(truth, guess),
            pearsonr(truth, guess)[0],
            metrics.root_mean_squared_error(truth, guess),
        )
        assert (fit.r2, fit.correlation, fit.rmse) == pytest.approx(expected, rel=1e-5)
    assert found.accuracy["genre"] == pytest.approx(
        100 * metrics.accuracy_score(genre.argmax(1), scores[:, :3].argmax(1))
    )
    frequency, probability = calibration_curve(genre.ravel(), scores[:, :3].ravel(), n_bins=10, strategy="uniform")
    sizes = np.histogram(scores[:, :3], 10, (0, 1))[0]
    assert found.calibration_error["genre"] == pytest.approx(
        100 * np.average(abs(frequency - probability), weights=sizes)
    )

    draws = random.multinomial(200, np.full(200, 1 / 200))
    drawn = rows.repeat(draws)[draws[:20].sum() :]
    resampled = resampled_r2(table, guesses, torch.tensor(draws[:, None]))
    assert resampled.item() == pytest.approx(metrics.r2_score(values[drawn], guesses[drawn]), abs=1e-5)
