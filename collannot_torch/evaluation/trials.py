"""Which songs train and which are scored."""

from typing import NamedTuple

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels import LabelTable, group_folds
from collannot_torch.training.pipeline import FEWEST_SONGS

SPLITS = ("folds", "fixed", "paper")
FOLDS = 5
PAPER_TRAINING_SHARE = 0.25


class Trial(NamedTuple):
    """Two `(songs,)` masks."""

    train: np.ndarray
    test: np.ndarray


def plan_trials(table: LabelTable, split: str | None, folds: int | None, seed: int) -> tuple[str, list[Trial]]:
    """The protocol in words, and its trials. Left to itself it follows a `fold` column, else a `split` column."""
    if split not in (None, *SPLITS):
        raise CollannotError(f"split {split!r} is not one of: {', '.join(SPLITS)}")
    if folds is not None and split not in (None, "folds"):
        raise CollannotError(f"a number of folds does not go with the {split} split")
    if split is None and folds is None and table.folds is None and table.splits is not None:
        split = "fixed"
    if split == "fixed":
        words, trials = "the table's split", [Trial(np.asarray(table.splits == "train"), held_out(table))]
    elif split == "paper":
        train = np.random.default_rng(seed).permutation(len(table)) < round(PAPER_TRAINING_SHARE * len(table))
        words, trials = "a random 25/75 split", [Trial(train, ~train)]
    elif folds is None and table.folds is not None:
        trials = _each_fold(table.folds)
        words = f"the table's {len(trials)} folds" if len(trials) > 1 else "the table's only fold"
    else:
        groups = len(np.unique(table.groups))
        count = min(FOLDS, groups) if folds is None else folds
        if groups == 1:
            raise CollannotError("one artist cannot be divided into folds; use --split paper or a `fold` column")
        if not 2 <= count <= groups:
            raise CollannotError(f"--folds {count} is not from 2 to {groups}: the table has {groups} artists")
        words, trials = f"{count} folds that keep artists together", _each_fold(group_folds(table.groups, count, seed))
    if not all(table.present[trial.train].any() for trial in trials):
        raise CollannotError(f"{words}: no labelled songs are left to train on")
    if any(table.known[trial.train].any(1).sum() < FEWEST_SONGS for trial in trials):
        raise CollannotError(f"{words}: fewer than {FEWEST_SONGS} labelled songs are left to train on")
    return words, trials


def held_out(table: LabelTable) -> np.ndarray:
    """The mask of the table's `test` songs."""
    if table.splits is None or "test" not in table.splits:
        raise CollannotError("a fixed split needs a `split` column in which some songs are `test`")
    return table.splits == "test"


def _each_fold(folds: np.ndarray) -> list[Trial]:
    return [Trial(folds != fold, folds == fold) for fold in np.unique(folds[folds >= 0])]
