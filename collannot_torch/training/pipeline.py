"""The way from a corpus to a tagger, which is the same for every method."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from collannot_torch.config import Config
from collannot_torch.errors import CollannotError
from collannot_torch.labels import LabelTable
from collannot_torch.labels.problems import SHOWN
from collannot_torch.models.header import Header
from collannot_torch.models.methods import empty_model
from collannot_torch.tagger import Tagger
from collannot_torch.training.board import describe
from collannot_torch.training.data import Corpus
from collannot_torch.training.decision import find_conflicts, fit_decision
from collannot_torch.training.duan import fit_anchor_crf, fit_gmm
from collannot_torch.training.end_to_end import fit_end_to_end
from collannot_torch.training.job import Fitted, Job
from collannot_torch.training.kernel import fit_kernel_crf
from collannot_torch.training.run import Run
from collannot_torch.training.sordo import fit_weighted_vote

logger = logging.getLogger(__name__)

METHODS: dict[str, Callable[[Any, Job], Fitted]] = {
    "gmm": fit_gmm,
    "crf": fit_anchor_crf,
    "knn": fit_weighted_vote,
    "kernel": fit_kernel_crf,
    "end-to-end": fit_end_to_end,
}
FEWEST_SONGS = 2


def train(corpus: Corpus, config: Config, *, run_folder: str | Path | None = None) -> Tagger:
    """Fit the config's model. Where the table has splits, `valid` songs are only watched and `test` songs ignored.

    `run_folder` gets the TensorBoard log, and the checkpoints from which the same call resumes an interrupted run.
    """
    splits = corpus.table.splits
    valid = None if splits is None or "valid" not in splits else corpus.subset(splits == "valid")
    corpus = corpus if splits is None else corpus.subset(splits == "train")
    if corpus.table.known.any(1).sum() < FEWEST_SONGS:
        which = "" if splits is None else " whose split is `train`"
        raise CollannotError(f"training needs at least {FEWEST_SONGS} labelled songs{which}")
    _name_gaps(corpus.table)
    config = replace(config, features=corpus.settings or config.features)
    run = Run() if run_folder is None else Run(Path(run_folder), _name(corpus, config))

    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(config.seed)
        job = Job(corpus, config, run)
        header = Header(config, job.vocabulary, job.layout, reads_audio=corpus.settings is not None)
        model = empty_model(header).to(run.device)
        fitted = METHODS[config.model](model, job)
        if config.decision == "expected-f":
            header = replace(header, conflicts=find_conflicts(job))
        tagger = Tagger(header, model).to(run.device).eval()
        fit_decision(tagger.decision, fitted.probabilities, job.known[job.watched], job.base_rates)
        tagger.decision.thresholds[~job.known.any(0)] = 1  # Their probability of a half is only ignorance.
        if run.logger is not None and run.rank == 0:
            describe(run.logger.experiment, tagger, job, fitted, valid)
    run.finish()
    return tagger


def _name_gaps(table: LabelTable) -> None:
    vocabulary = table.vocabulary
    categories = zip(vocabulary.categories, vocabulary.spans, strict=True)
    if names := [category.name for category, span in categories if not table.known[:, span].any()]:
        logger.warning(f"No training song is labelled for {', '.join(names)}, so the model knows nothing about that")
    never_denied = table.known.any(0) & (table.present == table.known).all(0) & ~table.known.all(0)
    if names := [vocabulary.names[label] for label in never_denied.nonzero()[0][:SHOWN]]:
        logger.warning(
            f"No song is known to lack {', '.join(names)}, so all will get it. An empty cell is unknown; `-` is none"
        )


def _name(corpus: Corpus, config: Config) -> str:
    """A hash of everything that the result depends on."""
    table = corpus.table
    digest = hashlib.sha256(repr((config, table.vocabulary, table.songs)).encode(errors="replace"))
    for array in (table.present, table.known, table.groups):
        digest.update(array.tobytes())
    for song in corpus.songs:
        for values in song.values():
            digest.update(values.numpy().tobytes())
    return digest.hexdigest()[:12]
