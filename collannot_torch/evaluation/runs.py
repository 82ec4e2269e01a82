"""From a label table and some configs or models to their evaluation."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from collannot_torch.config import load_config
from collannot_torch.errors import CollannotError
from collannot_torch.evaluation.answers import Answers, places_in, rows_of, training_part
from collannot_torch.evaluation.comparison import Evaluation, compare
from collannot_torch.evaluation.trials import Trial, held_out, plan_trials
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.labels import LabelTable, load_vocabulary, read_labels
from collannot_torch.labels.spelling import SHOWN, suggestion
from collannot_torch.labels.vocabulary import Vocabulary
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
) -> Evaluation:
    """Train and score configs, or score finished models, beside the prior. The arguments are `collannot evaluate`'s.

    Categories in `given` are revealed to the taggers; neither they nor those in `ignore` are scored.
    """
    if bool(configs) == bool(models):
        raise CollannotError("name either configs to train and score (--config) or models to score (--model)")
    if models and (overrides or folds is not None or split not in (None, "fixed")):
        raise CollannotError("--set, --folds and --split are about training, and a model is already trained")
    if PRIOR in map(str, [*configs, *models]):
        raise CollannotError(f"{PRIOR} is the name of the reference row; write ./{PRIOR} for a file")
    if not isinstance(labels, LabelTable):
        labels = read_labels(labels, load_vocabulary(vocabulary) if vocabulary else None, check_files=not features)
    run = _Run(labels, Path(features) if features else None, given, ignore)
    if configs:
        protocol, trials = plan_trials(labels, split, folds, seed)
        run.train_configs(configs, overrides, trials)
    else:
        whole = np.ones(len(labels), dtype=bool)
        fixed = split == "fixed" or (labels.splits is not None and "test" in labels.splits)
        protocol = "the table's test songs" if fixed else "all songs"
        trials = [Trial(whole, held_out(labels) if fixed else whole)]
        run.ask_models(models, trials[0].test)
    return replace(run.finish(trials, seed), protocol=protocol)


class _Run:
    """Collects taggers' answers, and narrows the songs and labels to those that all of them can be scored on."""

    def __init__(self, table: LabelTable, features: Path | None, given: Sequence[str], ignore: Sequence[str]) -> None:
        self.table, self.features = table, features
        self.given = sorted({_category_number(table.vocabulary, name) for name in given})
        self.scored = np.ones(len(table.vocabulary), dtype=bool)
        for name in (*given, *ignore):
            self.scored[table.vocabulary.spans[_category_number(table.vocabulary, name)]] = False
        if not self.scored.any():
            raise CollannotError("every category is given or ignored, so none is left to score")
        self.answers = {PRIOR: Answers(table)}
        self.failures: dict[str, str] = {}
        self.corpus = lru_cache(maxsize=1)(self._load)

    def train_configs(self, names: Sequence[Name], overrides: Sequence[str], trials: Sequence[Trial]) -> None:
        if not any(self.table.present[trial.test][:, self.scored].any() for trial in trials):
            raise CollannotError("there is nothing to score: no test song has a label in the scored categories")
        for name, config in {str(name): load_config(name, overrides) for name in names}.items():
            corpus = self.corpus(config.features)
            rows = rows_of(corpus, self.table)
            answers = self.answers[name] = Answers(self.table)
            for number, trial in enumerate(trials, 1):
                logger.info(f"{name}: training {number} of {len(trials)}")
                tagger = train(training_part(corpus, trial.train[rows]), config)
                answers.ask(tagger, corpus, trial.test, self.given)

    def ask_models(self, names: Sequence[Name], test: np.ndarray) -> None:
        taggers = {str(name): Tagger.load(name) for name in names}
        for name, tagger in taggers.items():
            self._keep_shared_labels(name, tagger.vocabulary)
        for name, tagger in taggers.items():
            self.answers[name] = Answers(self.table)
            self.answers[name].ask(tagger, self._load(tagger.settings, test), test, self.given)

    def finish(self, trials: Sequence[Trial], seed: int) -> Evaluation:
        self.answers[PRIOR].guess(trials)
        tested = np.any([trial.test for trial in trials], axis=0)
        tested &= np.array([song not in self.failures for song in self.table.songs])
        cells = np.ix_(tested, self.scored)
        predictions = {name: (answers.scores[cells], answers.chosen[cells]) for name, answers in self.answers.items()}
        evaluation = compare(self.table.subset(tested).with_labels(self.scored), predictions, seed=seed)
        return replace(evaluation, failures=self.failures)

    def _load(self, settings: FeatureSettings | None, rows: np.ndarray | None = None) -> Corpus:
        corpus = load_songs(self.table if rows is None else self.table.subset(rows), settings, self.features)
        self.failures.update(corpus.failures)
        return corpus

    def _keep_shared_labels(self, name: str, vocabulary: Vocabulary) -> None:
        own = self.table.vocabulary
        shared = places_in(vocabulary, own) >= 0
        for number in self.given:
            if not shared[own.spans[number]].any():
                raise CollannotError(f"{name} has none of the labels of {own.categories[number].name} to be given")
        if not (shared & self.scored).any():
            has = f"it has {_some(vocabulary.names)}; the table has {_some(own.names)}"
            raise CollannotError(f"{name} knows none of the labels to be scored: {has}")
        if lacking := [own.names[place] for place in np.flatnonzero(self.scored & ~shared)]:
            logger.warning(f"{name} lacks {len(lacking)} of the table's labels, which are not scored: {_some(lacking)}")
        self.scored &= shared


def _category_number(vocabulary: Vocabulary, name: str) -> int:
    number = vocabulary.find_category(name)
    if number is None:
        names = [category.name for category in vocabulary.categories]
        raise CollannotError(f"the table has no category {name!r}{suggestion(name, names)}; it has {_some(names)}")
    return number


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:SHOWN], *(["..."] if names[SHOWN:] else [])])
