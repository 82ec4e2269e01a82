import numpy as np

from collannot_torch.labels import group_folds

GROUPS = np.random.default_rng(0).integers(0, 60, 300)


def test_folds_keep_groups_whole_and_are_even():
    folds = group_folds(GROUPS, 5, seed=0)
    assert all(len(set(folds[group == GROUPS])) == 1 for group in set(GROUPS))
    assert np.ptp(np.bincount(folds, minlength=5)) <= 2


def test_folds_follow_the_seed_and_not_the_row_order():
    folds = group_folds(GROUPS, 5, seed=0)
    assert np.array_equal(folds, group_folds(GROUPS[::-1], 5, seed=0)[::-1])
    assert not np.array_equal(folds, group_folds(GROUPS, 5, seed=1))
