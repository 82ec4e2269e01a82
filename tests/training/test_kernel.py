"""The model of `fast` and `default`, on songs whose true probabilities are known."""

from functools import cache

import numpy as np
import pytest
import torch

from collannot_torch import Category, Vocabulary
from collannot_torch.config import load_config
from collannot_torch.labels import LabelTable
from collannot_torch.training import Corpus, train

VOCABULARY = Vocabulary(
    (
        Category("shape", ("ring",), 0, 1),
        Category("lean", ("up", "down"), 1, 1),
        Category("coin", ("heads",), 0, 1),
        Category("echo", ("same",), 0, 1),
        Category("foe", ("tails",), 0, 1),
    )
)
RING, UP, DOWN, HEADS, SAME, TAILS = range(6)


def draw(count, seed, unknown=0.0):
    """`ring` is not linear in the features and `up` is. The last three cannot be heard, but depend on each other."""
    random = np.random.default_rng(seed)
    points = random.normal(size=(count, 3)).astype(np.float32)
    chance = 1 / (1 + np.exp(-2 * points[:, 2]))
    up, heads, faithful, bold = random.random((4, count)) < [chance, *np.full((3, count), [[0.5], [0.9], [0.7]])]
    present = np.stack([np.hypot(*points.T[:2]) > 1.2, up, ~up, heads, heads == faithful, ~heads & bold], 1)
    known = np.ones_like(present)
    known[: round(unknown * count), UP : DOWN + 1] = False
    table = LabelTable(tuple(map(str, range(count))), False, VOCABULARY, present & known, known, np.arange(count))
    return Corpus(table, [{"point": torch.tensor(point[None])} for point in points]), chance


@cache
def trained(*overrides, unknown=0.0):
    return train(draw(500, 0, unknown)[0], load_config("fast", overrides))


NEW, CHANCE = draw(400, 1)


def accuracy(tagger, label):
    return ((tagger.predict(NEW.songs).scores[:, label] > 0.5).numpy() == NEW.table.present[:, label]).mean()


@pytest.mark.parametrize("overrides", [(), ("kernel.landmarks=100",)])
def test_a_curved_boundary_is_learnt_also_from_few_landmarks(overrides):
    assert accuracy(trained(*overrides), RING) > 0.9


@pytest.mark.parametrize("unknown", [0.0, 0.5])
def test_probabilities_are_near_the_true_ones_also_with_unknown_cells(unknown):
    scores = trained(unknown=unknown).predict(NEW.songs).scores.numpy()
    assert abs(scores[:, UP] - CHANCE).mean() < 0.07 / (1 - unknown) ** 0.5
    assert abs(scores[:, SAME] - 0.5).mean() < 0.15


def test_a_linear_kernel_keeps_no_songs():
    tagger = trained("kernel.linear=true")
    assert tagger.model.ridge.linear.weight.shape == (len(VOCABULARY), 3)
    assert all(500 not in tensor.shape for tensor in tagger.model.state_dict().values())
    assert abs(tagger.predict(NEW.songs).scores[:, UP].numpy() - CHANCE).mean() < 0.05


def test_a_given_label_tells_of_one_that_cannot_be_heard():
    given = [{"coin": ["heads"] * int(heads)} for heads in NEW.table.present[:, HEADS]]
    said = trained().predict(NEW.songs, given).scores[:, SAME].numpy() > 0.5
    assert accuracy(trained(), SAME) < 0.6
    assert (said == NEW.table.present[:, SAME]).mean() > 0.85


def test_labels_that_never_met_are_never_chosen_together():
    chosen = trained().predict(NEW.songs).chosen
    assert (HEADS, TAILS) in trained().header.conflicts
    assert not (chosen[:, HEADS] & chosen[:, TAILS]).any()
