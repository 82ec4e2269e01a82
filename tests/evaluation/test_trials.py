from dataclasses import replace

import numpy as np
import pytest

from collannot_torch import CollannotError
from collannot_torch.evaluation.trials import plan_trials

SPLITS = np.array(["train", "valid", "test"] * 20)


def test_drawn_folds_score_each_song_once_and_keep_artists_together(table):
    _, trials = plan_trials(table, None, None, 0)
    assert len(trials) == 5 and (sum(test for _, test, _ in trials) == 1).all()
    assert not any(set(table.groups[train]) & set(table.groups[test]) for train, test, _ in trials)


def test_a_fold_column_comes_first_and_a_song_in_no_fold_only_trains(table):
    table = replace(table, folds=np.arange(60) % 3 - 1, splits=SPLITS)
    _, trials = plan_trials(table, None, None, 0)
    assert [np.flatnonzero(test)[:2].tolist() for _, test, _ in trials] == [[1, 4], [2, 5]]
    assert all(train[0] for train, _, _ in trials)
    assert len(plan_trials(table, None, 4, 0)[1]) == 4


def test_a_split_column_trains_on_train_and_scores_test(table):
    _, [(train, test, _)] = plan_trials(replace(table, splits=SPLITS), None, None, 0)
    assert (set(SPLITS[train]), set(SPLITS[test])) == ({"train"}, {"test"})


def test_the_papers_split_trains_on_a_seeded_quarter(table):
    first, again, other = (plan_trials(table, "paper", None, seed)[1][0] for seed in (0, 0, 1))
    assert (first.train.sum(), first.test.sum()) == (15, 45)
    assert np.array_equal(first.train, again.train) and not np.array_equal(first.train, other.train)


@pytest.mark.parametrize(
    ("changes", "split", "folds", "message"),
    [
        ({}, "fixed", None, "needs a `split` column"),
        ({}, None, 21, "the table has 20 artists"),
        ({"groups": np.zeros(60, int)}, None, None, "one artist cannot be divided"),
        ({"splits": np.array(["train"] + ["test"] * 59)}, None, None, "the table's split: fewer than 2"),
        ({}, "all", None, "cannot be scored on all songs"),
        ({}, "paper", 3, "does not go with"),
        ({"folds": np.zeros(60, int)}, None, None, "no labelled songs are left to train on"),
    ],
)
def test_an_impossible_split_is_refused(table, changes, split, folds, message):
    with pytest.raises(CollannotError, match=message):
        plan_trials(replace(table, **changes), split, folds, 0)
