"""Which songs train and which are scored, and what taggers answer for those on the table's own label axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from collannot_torch.errors import CollannotError
from collannot_torch.inference import Decoder, Potentials
from collannot_torch.labels import LabelTable, group_folds
from collannot_torch.labels.reading import Given
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.tagger import Tagger
from collannot_torch.training import Corpus
from collannot_torch.training.datamodule import FEWEST_SONGS

PARTS = ("train", "valid", "test")
SPLITS = ("folds", "fixed", "paper", *PARTS, "all")
FOLDS = 5
PAPER_TRAINING_SHARE = 0.25


class Trial(NamedTuple):
    """The masks, each `(songs,)`, of the songs that train, that are scored, and that may validate the training."""

    train: np.ndarray
    test: np.ndarray
    valid: np.ndarray | None = None


def plan_trials(table: LabelTable, split: str | None, folds: int | None, seed: int) -> tuple[str, list[Trial]]:
    """Return a protocol for training and scoring. Left to itself it follows a `fold` column, else a `split` column."""
    if split == "all":
        raise CollannotError("a config cannot be scored on all songs, as some must train it; folds score each once")
    if folds is not None and split not in (None, "folds"):
        raise CollannotError(f"a number of folds does not go with the {split} split")
    if split is None and folds is None and table.folds is None and table.splits is not None:
        split = "fixed"
    if split in ("fixed", *PARTS):
        part = "test" if split == "fixed" else split
        valid = np.asarray(table.splits == "valid") if part != "valid" else None
        trials = [Trial(np.asarray(table.splits == "train"), _part(table, part), valid)]
        words = "the table's split" if part == "test" else f"the table's {part} songs"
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
            raise CollannotError("one artist cannot be divided into folds; use the paper split or a `fold` column")
        if not 2 <= count <= groups:
            raise CollannotError(
                f"the number of folds, {count}, is not from 2 to {groups}: the table has {groups} artists"
            )
        words, trials = f"{count} folds that keep artists together", _each_fold(group_folds(table.groups, count, seed))
    if not all(table.labelled[trial.train].any() for trial in trials):
        raise CollannotError(f"{words}: no labelled songs are left to train on")
    if any(table.labelled[trial.train].sum() < FEWEST_SONGS for trial in trials):
        raise CollannotError(f"{words}: fewer than {FEWEST_SONGS} labelled songs are left to train on")
    return words, trials


def plan_scoring(table: LabelTable, split: str | None) -> tuple[str, Trial]:
    """Return the songs that finished models are scored on: by default the `test` songs if there are any, else all."""
    whole = np.ones(len(table), dtype=bool)
    if split == "all" or (split is None and (table.splits is None or "test" not in table.splits)):
        return "all songs", Trial(whole, whole)
    part = split if split in PARTS else "test"
    return f"the table's {part} songs", Trial(whole, _part(table, part))


def training_part(corpus: Corpus, trial: Trial, rows: np.ndarray) -> Corpus:
    """Return the corpus that a table of only a trial's training and validation songs would give."""
    train = trial.train[rows]
    kept = train if trial.valid is None else train | trial.valid[rows]
    part = corpus.subset(np.flatnonzero(kept))
    table = replace(part.table, folds=None, splits=None if train[kept].all() else part.table.splits)
    return replace(part, table=table.with_labels(table.targets.sum(0) > 0) if table.vocabulary.inferred else table)


class Answers:
    """One tagger's answers for a table, filled in trial by trial. A label that it lacks scores 0 and is not chosen."""

    def __init__(self, table: LabelTable) -> None:
        self.table = table
        self.scores, self.values = np.zeros(table.present.shape), np.zeros(table.values.shape)
        self.chosen = np.zeros_like(table.present)
        self.trained_on: np.ndarray | None = np.zeros(len(table), dtype=bool)
        """The songs that the tagger was trained on, or None if that is not known."""

    def ask(self, tagger: Tagger, corpus: Corpus, test: np.ndarray, given: Sequence[int]) -> None:
        """Tag the corpus's songs that are in a mask over the table. `given` numbers the categories to reveal."""
        rows = rows_of(corpus, self.table)
        asked = np.flatnonzero(test[rows])
        if not asked.size:
            return
        rows, songs = rows[asked], corpus.subset(asked).songs
        places, numbers = places_in(tagger.vocabulary, self.table.vocabulary)
        evidence = [self._revealed(row, given, tagger.vocabulary, places) for row in rows] if given else None
        answers = zip((self.scores, self.chosen, self.values), tagger.predict(songs, evidence), strict=True)
        for (own, said), found in zip(answers, (places, places, numbers), strict=True):
            own[np.ix_(rows, found >= 0)] = said.numpy()[:, found[found >= 0]]
        if self.trained_on is not None:
            self.trained_on[rows] = tagger.was_trained_on(songs).numpy()

    def guess(self, trials: Sequence[Trial]) -> None:
        """Answer without listening: the most probable annotation under each trial's label frequencies.

        The scores are the frequencies, and the values the means, averaged over trials. Each trial's own would rank
        songs by their fold, and wrongly: a label is rarer in training just when it is commoner in the test.
        """
        for trial in trials:
            seen = self.table.subset(trial.train)
            frequencies = seen.targets.sum(0, dtype=np.float64) / np.maximum(seen.known.sum(0), 1)
            log_odds = torch.tensor(frequencies, dtype=torch.float32).logit(eps=1e-6)
            self.chosen[trial.test] = Decoder(seen.vocabulary)(Potentials(log_odds[None])).numpy()
            self.scores += frequencies / len(trials)
            self.values += torch.tensor(seen.values).nanmean(0).nan_to_num().numpy() / len(trials)

    def _revealed(self, row: int, given: Sequence[int], vocabulary: Vocabulary, places: np.ndarray) -> Given:
        revealed: Given = {}
        for number in given:
            span, name = self.table.vocabulary.spans[number], self.table.vocabulary.categories[number].name
            if self.table.known[row, span].any() and (own := vocabulary.find_category(name)) is not None:
                revealed.setdefault(vocabulary.categories[own].name, [])
            for place in places[span][self.table.present[row, span] & (places[span] >= 0)]:
                category, label = vocabulary.labels[place]
                revealed.setdefault(category, []).append(label)
        return revealed


def places_in(vocabulary: Vocabulary, other: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    """Return the place in `vocabulary`, or -1, of each label and of each value of `other`."""
    labels, values = [vocabulary.find(*label) for label in other.labels], map(vocabulary.find_value, other.value_names)
    first, second = (np.array([-1 if at is None else at for at in found], np.int64) for found in (labels, values))
    return first, second


def rows_of(corpus: Corpus, table: LabelTable) -> np.ndarray:
    """Return the table's row for each song of a corpus that was loaded from it, and may lack some."""
    rows = {key: row for row, key in enumerate(table.keys)}
    return np.array([rows[key] for key in corpus.table.keys], dtype=np.int64)


def _part(table: LabelTable, name: str) -> np.ndarray:
    if table.splits is None or name not in table.splits:
        raise CollannotError(f"a fixed split needs a `split` column in which some songs are `{name}`")
    return table.splits == name


def _each_fold(folds: np.ndarray) -> list[Trial]:
    return [Trial(folds != fold, folds == fold) for fold in np.unique(folds[folds >= 0])]
