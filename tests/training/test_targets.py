"""Continuous targets, soft labels, weights and stretches, on songs whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score

from collannot_torch import Category, Vocabulary
from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.streams import Stacked
from collannot_torch.labels import LabelTable
from collannot_torch.labels.vocabulary import Value
from collannot_torch.training import Corpus, fit, load_songs, train
from tests.audio.sounds import write
from tests.material import made_up_song
from tests.training.songs import quick

VOCABULARY = Vocabulary((Category("mood", ("calm",), 0, 1),), values=(Value("bright", 0, 1), Value("speed", 50, 190)))


def rated(count, seed, labels=True):
    """`calm` is soft and never reaches a half. A third of the speeds is unknown."""
    points = np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)
    soft = 0.5 / (1 + np.exp(-2 * points[:, :1]))
    values = np.stack([(0.5 + points[:, 1] / 3).clip(0, 1), 120 + 20 * points[:, 2]], 1)
    values[::3, 1] = np.nan
    names, groups = tuple(map(str, range(count))), np.arange(count)
    table = LabelTable(names, False, VOCABULARY, soft > 1, soft < 1, groups, soft=soft, values=values)
    return Corpus(table.with_labels(np.array([labels])), Stacked({"point": points}))


@pytest.mark.parametrize(
    ("recipe", "labels"),
    [("fast", True), ("fast kernel.linear=true", False), ("duan-crf", True), ("sordo-hybrid", False)],
)
def test_values_are_learnt_alone_or_beside_labels_and_stay_in_their_range(recipe, labels):
    config = quick(*recipe.split(), "knn.variance=1", "gmm.variance=1")
    tagger, new = train(rated(200, 0, labels), config), rated(100, 1)
    values = tagger.predict(new.songs).values.numpy()
    assert r2_score(new.table.values[1::3], values[1::3]) > 0.8
    (extreme,) = tagger.annotate([{"point": torch.tensor([[0.0, 2, -1.5]])}])
    assert 0.7 < extreme["values"]["bright"] <= 1 and 50 <= extreme["values"]["speed"] < 110


def test_soft_labels_are_learnt_as_probabilities_and_held_out_scores_cover_every_song():
    corpus, new = rated(200, 0), rated(100, 1)
    trained = fit(corpus, quick("fast", "crf.steps=30"))
    assert abs(trained.tagger.predict(new.songs).scores.numpy() - new.table.soft).mean() < 0.03
    assert abs(trained.held_out.scores.numpy() - corpus.table.soft).mean() < 0.05


def test_a_row_of_no_weight_teaches_nothing():
    corpus, new = rated(200, 0, labels=False), rated(100, 1)
    corpus.table.values[::2, 0] = 1 - corpus.table.values[::2, 0]
    table = replace(corpus.table, weights=np.float32([0, 1] * 100))
    values = train(replace(corpus, table=table), quick("fast")).predict(new.songs).values
    assert r2_score(new.table.values[:, 0], values[:, 0]) > 0.8


def test_a_labelled_stretch_is_heard_without_the_rest_of_its_file(tmp_path):
    halves = [made_up_song(tmp_path / f"{seed}.flac", seed) for seed in (0, 2)]
    mix = write(tmp_path / "mix.flac", np.concatenate([*map(read_waveform, halves)]))
    table = replace(rated(2, 0).table, is_audio=True)
    settings = quick("duan-crf").features
    stretches = load_songs(replace(table, songs=(mix, mix), stretches=np.array([[0.0, 3], [3, 6]])), settings)
    for stretch, whole in zip(stretches.songs, load_songs(replace(table, songs=halves), settings).songs, strict=True):
        torch.testing.assert_close(stretch["beats"].mean(0), whole["beats"].mean(0), atol=0.05, rtol=0.05)
