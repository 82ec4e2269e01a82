"""From a label table and some configs or models to their evaluation."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from collannot_torch.config import load_config
from collannot_torch.errors import CollannotError
from collannot_torch.evaluation.comparison import Evaluation, compare
from collannot_torch.evaluation.trials import (
    SPLITS,
    Answers,
    Trial,
    places_in,
    plan_scoring,
    plan_trials,
    rows_of,
    training_part,
)
from collannot_torch.extraction import FeatureFile
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.labels import LabelTable, load_vocabulary, read_labels
from collannot_torch.labels.spelling import some, suggestion
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.header import features_for
from collannot_torch.tagger import Tagger
from collannot_torch.training import Corpus, load_songs, train

logger = logging.getLogger(__name__)

PRIOR = "prior"

Name = str | Path


def evaluate(
    labels: LabelTable | Name | Iterable[Name],
    *,
    configs: Sequence[Name] = (),
    models: Sequence[Name] = (),
    features: Name | None = None,
    vocabulary: Name | None = None,
    overrides: Sequence[str] = (),
    given: Sequence[str] = (),
    ignore: Sequence[str] = (),
    split: str | None = None,
    folds: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
) -> Evaluation:
    """Train and score configs, or score finished models, beside a prior that does not listen.

    Categories in `given` are revealed to the taggers; neither they nor the categories and values in `ignore` are
    scored. For other ways to read the tables, pass the result of `read_labels`. A backbone's own Python code runs only
    with `trust_remote_code`.
    """
    if bool(configs) == bool(models):
        raise CollannotError("name either configs to train and score, or models to score")
    if split not in (None, *SPLITS):
        raise CollannotError(f"split {split!r} is not one of: {', '.join(SPLITS)}")
    if models and (overrides or folds is not None or split in ("folds", "paper")):
        raise CollannotError("settings, folds and drawn splits are about training, and a model is already trained")
    if PRIOR in map(str, [*configs, *models]):
        raise CollannotError(f"{PRIOR} is the name of the reference row; write ./{PRIOR} for a file")
    if not isinstance(labels, LabelTable):
        labels = read_labels(labels, load_vocabulary(vocabulary) if vocabulary else None, check_files=not features)
    run = _Run(labels, Path(features) if features else None, given, ignore)
    if configs:
        protocol, trials = plan_trials(labels, split, folds, seed)
        run.train_configs(configs, overrides, trials, trust_remote_code)
    else:
        protocol, trial = plan_scoring(labels, split)
        trials = [trial]
        run.ask_models(models, trial.test, trust_remote_code)
    return replace(run.finish(trials, seed), protocol=protocol)


class _Run:
    """Collects taggers' answers, and narrows the songs and labels to those that all of them can be scored on."""

    def __init__(self, table: LabelTable, features: Path | None, given: Sequence[str], ignore: Sequence[str]) -> None:
        self.table, self.features = table, features
        self.given = sorted({_category_number(table.vocabulary, name) for name in given})
        self.scored = np.ones(len(table.vocabulary), dtype=bool)
        self.scored_values = np.ones(len(table.vocabulary.values), dtype=bool)
        for name in (*given, *ignore):
            if (number := table.vocabulary.find_value(name)) is not None:
                self.scored_values[number] = False
            else:
                self.scored[table.vocabulary.spans[_category_number(table.vocabulary, name)]] = False
        if not (self.scored.any() or self.scored_values.any()):
            raise CollannotError("every category is given or ignored, so none is left to score")
        self.answers = {PRIOR: Answers(table)}
        self.failures: dict[str, str] = {}
        self.corpus = lru_cache(maxsize=1)(self._load)

    def train_configs(
        self, names: Sequence[Name], overrides: Sequence[str], trials: Sequence[Trial], trust: bool
    ) -> None:
        scorable = self.table.targets[:, self.scored].any(1) | np.isfinite(
            self.table.values[:, self.scored_values]
        ).any(1)
        if not any(scorable[trial.test].any() for trial in trials):
            raise CollannotError("there is nothing to score: no test song has a label in the scored categories")
        for name, config in {str(name): load_config(name, overrides) for name in names}.items():
            corpus = self.corpus(features_for(config, trust))
            rows = rows_of(corpus, self.table)
            answers = self.answers[name] = Answers(self.table)
            for number, trial in enumerate(trials, 1):
                logger.info(f"{name}: training {number} of {len(trials)}")
                tagger = train(training_part(corpus, trial, rows), config)
                answers.ask(tagger, corpus, trial.test, self.given)

    def ask_models(self, names: Sequence[Name], test: np.ndarray, trust: bool) -> None:
        taggers = {str(name): Tagger.load(name, trust_remote_code=trust) for name in names}
        for name, tagger in taggers.items():
            self._keep_shared_labels(name, tagger.vocabulary)
        for name, tagger in taggers.items():
            if self.features is not None:
                tagger.check_features(FeatureFile(self.features))
            self.answers[name] = Answers(self.table)
            if not len(tagger.sketches):
                self.answers[name].trained_on = None
            self.answers[name].ask(tagger, self._load(tagger.settings, test), test, self.given)

    def finish(self, trials: Sequence[Trial], seed: int) -> Evaluation:
        self.answers[PRIOR].guess(trials)
        tested = np.any([trial.test for trial in trials], axis=0)
        tested &= np.array([key not in self.failures for key in self.table.keys])
        cells, numbers = np.ix_(tested, self.scored), np.ix_(tested, self.scored_values)
        predictions = {name: (a.scores[cells], a.chosen[cells], a.values[numbers]) for name, a in self.answers.items()}
        table = self.table.subset(tested).with_labels(self.scored, self.scored_values)
        seen = {name: answers.trained_on for name, answers in self.answers.items() if name != PRIOR}
        trained_on = {name: None if rows is None else int(rows[tested].sum()) for name, rows in seen.items()}
        return replace(compare(table, predictions, seed=seed), failures=self.failures, trained_on=trained_on)

    def _load(self, settings: FeatureSettings | None, rows: np.ndarray | None = None) -> Corpus:
        corpus = load_songs(self.table if rows is None else self.table.subset(rows), settings, self.features)
        self.failures.update(corpus.failures)
        return corpus

    def _keep_shared_labels(self, name: str, vocabulary: Vocabulary) -> None:
        own = self.table.vocabulary
        places, numbers = places_in(vocabulary, own)
        shared = places >= 0
        for number in self.given:
            if not shared[own.spans[number]].any():
                raise CollannotError(f"{name} has none of the labels of {own.categories[number].name} to be given")
        scored, kept = np.r_[self.scored, self.scored_values], np.r_[shared, numbers >= 0]
        names = (*own.names, *own.value_names)
        if not (kept & scored).any():
            has = f"it has {some((*vocabulary.names, *vocabulary.value_names))}; the table has {some(names)}"
            raise CollannotError(f"{name} knows none of the labels to be scored: {has}")
        if lacking := [names[place] for place in np.flatnonzero(scored & ~kept)]:
            logger.warning(f"{name} lacks {len(lacking)} of the table's labels, which are not scored: {some(lacking)}")
        self.scored &= shared
        self.scored_values &= numbers >= 0
        for number in np.flatnonzero(self.scored_values).tolist():
            ours, theirs = own.values[number], vocabulary.values[numbers[number]]
            if max(theirs.low - ours.low, ours.high - theirs.high) > (theirs.high - theirs.low) / 2:
                scales = f"from {theirs.low:g} to {theirs.high:g}, and the table from {ours.low:g} to {ours.high:g}"
                logger.warning(f"{name} rates {ours.name} {scales}, so only the correlation is meaningful")


def _category_number(vocabulary: Vocabulary, name: str) -> int:
    number = vocabulary.find_category(name)
    if number is None:
        names = [category.name for category in vocabulary.categories]
        raise CollannotError(f"the table has no category {name!r}{suggestion(name, names)}; it has {some(names)}")
    return number
