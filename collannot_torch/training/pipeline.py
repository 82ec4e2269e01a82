"""The way from a corpus to a tagger, which is the same for every method."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.callbacks import EarlyStopping

from collannot_torch.audio.decoders import allowed_cores
from collannot_torch.config import Config
from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import TrustedBackbone
from collannot_torch.features.versions import versions_of
from collannot_torch.labels import LabelTable
from collannot_torch.labels.spelling import some
from collannot_torch.models.inputs import sketch
from collannot_torch.tagger import Tagger
from collannot_torch.training.board import describe
from collannot_torch.training.data import Corpus
from collannot_torch.training.datamodule import SongDataModule
from collannot_torch.training.duan import prepare_mixtures
from collannot_torch.training.gradient import FineTuning, GradientTraining
from collannot_torch.training.kernel import prepare_kernel
from collannot_torch.training.neural import prepare_neural
from collannot_torch.training.run import Run, threads
from collannot_torch.training.sordo import prepare_vote
from collannot_torch.training.trained import Trained
from collannot_torch.training.transfer import in_vocabulary, joined, with_answers

logger = logging.getLogger(__name__)

METHODS: dict[str, Callable[..., tuple[GradientTraining, SongDataModule]]] = {
    "gmm": prepare_mixtures,
    "crf": prepare_mixtures,
    "knn": prepare_vote,
    "kernel": prepare_kernel,
    "end-to-end": prepare_neural,
}

FINE_TUNING_VALID_SHARE = 0.15


@torch.no_grad()
def prepare(
    data: SongDataModule, config: Config, *, run: Run | None = None, **own: torch.nn.Module
) -> tuple[GradientTraining, SongDataModule]:
    """Fit all of the config's model that needs no gradient. Returns the module that trains the rest, and its data."""
    if config.model not in METHODS:
        raise CollannotError(f"a `{config.model}` model is trained in Python, by `GradientTraining`")
    if own and config.model != "end-to-end":
        raise CollannotError(f"a `{config.model}` model takes no encoder; an `end-to-end` one does")
    with threads(allowed_cores()):
        return METHODS[config.model](data, config, run or Run(), **own)


def fit(
    corpus: Corpus,
    config: Config,
    *,
    run_folder: str | Path | None = None,
    encoder: torch.nn.Module | None = None,
    **trainer_options: Any,
) -> Trained:
    """Train the config's model. Where the table has splits, `valid` songs are only watched and `test` songs ignored.

    `run_folder` gets the TensorBoard log, and the checkpoints from which the same call resumes an interrupted run.
    `trainer_options`, such as `callbacks` or `precision`, go to Lightning's `Trainer` beside the config's.
    """
    trusted = any(own and isinstance(own.backbone, TrustedBackbone) for own in (corpus.settings, config.features))
    start = Tagger.load(config.start, encoder=encoder, trust_remote_code=trusted) if config.start else None
    if start is not None and corpus.settings:
        versions = corpus.versions or versions_of(corpus.settings)
        start.header.check_features(corpus.settings, versions, "the training set")
    if start is not None and (seen := int(start.was_trained_on(corpus.songs).sum())):
        logger.warning(f"{config.start} was trained on {seen:,} of these songs, so the held-out accuracy is too high")
    if start is not None and (table := in_vocabulary(corpus.table, start.vocabulary)) is None:
        logger.info(f"{config.start} lacks some of the table's labels or ranges, so it is extended and not fine-tuned")
        return extend(start, corpus, config, run_folder=run_folder, **trainer_options)
    run = Run() if run_folder is None else Run(Path(run_folder), _name(corpus, config, start))
    options = config.trainer | trainer_options
    if config.patience:
        theirs = options.get("callbacks") or []
        stop = EarlyStopping("valid/loss", patience=config.patience)
        options["callbacks"] = [stop, *(theirs if isinstance(theirs, list) else [theirs])]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        share = FINE_TUNING_VALID_SHARE if start is not None or config.patience else 0.0
        corpus = corpus if start is None or table is None else replace(corpus, table=table)
        data = SongDataModule(corpus, valid_share=share, num_workers=config.workers, seed=config.seed)
        if start is None:
            _name_gaps(data.train.table)
            module, data = prepare(data, config, run=run, **{"encoder": encoder} if encoder else {})
            epochs = config.crf.epochs(len(data.train.table))
        else:
            settings, data.batch_size = config.fine_tuning, config.fine_tuning.batch_size
            module, epochs = FineTuning(start, data, learning_rate=settings.learning_rate), settings.epochs
        initial = [parameter.detach().clone() for parameter in module.trained] if data.is_cross_fitted else None
        if module.trained:
            run.fit(module, data, "crf", epochs, **module.trainer_options | options)
        trained = Trained(module, data, initial, best=initial is None or config.patience > 0)
        if run.logger is not None and run.launch.rank == 0:
            describe(run.logger, trained, data.original)
    run.finish()
    return trained


def train(corpus: Corpus, config: Config, **options: Any) -> Tagger:
    """The tagger of `fit`, which takes the same arguments."""
    return fit(corpus, config, **options).tagger


def extend(
    base: Tagger, corpus: Corpus, config: Config, *, rename: Mapping[str, str] | None = None, **options: Any
) -> Trained:
    """Add the table's categories and values to a tagger, which keeps its answers and helps a linear model with them.

    A category or value of `base` whose name the table also has is renamed: as `rename` says, or else to `base_NAME`.
    The held-out predictions are those of the table's own labels. `options` are those of `fit`.
    """
    if base.header.config.model not in ("kernel", "gmm", "crf"):
        raise CollannotError(f"a `{base.header.config.model}` model cannot take on labels that it lacks")
    kernel = replace(config.kernel, linear=True, statistics=("mean",))
    decision = base.header.config.decision
    config = replace(config, model="kernel", kernel=kernel, start="", streams=(), decision=decision)
    heard = with_answers(base, corpus)
    trained = fit(heard, replace(config, streams=tuple(heard.songs[0])), **options)
    trained.tagger = joined(base, trained.tagger, corpus, rename or {})
    return trained


def _name_gaps(table: LabelTable) -> None:
    vocabulary = table.vocabulary
    categories = zip(vocabulary.categories, vocabulary.spans, strict=True)
    if names := [
        category.name for category, span in categories if not (category.follows or table.known[:, span].any())
    ]:
        logger.warning(f"No training song is labelled for {', '.join(names)}, so the model knows nothing about that")
    never_denied = table.known.any(0) & (table.present == table.known).all(0) & ~table.known.all(0)
    if names := [vocabulary.names[label] for label in never_denied.nonzero()[0]]:
        logger.warning(
            f"No song is known to lack {some(names)}, so all will get it. An empty cell is unknown; `-` is none"
        )


def _name(corpus: Corpus, config: Config, start: Tagger | None) -> str:
    """A hash of all that the result depends on. Features count by their files: their last bits vary with batching."""
    table, model = corpus.table, start and start.header.identity
    described = (config, model, table.vocabulary, table.keys, corpus.settings, corpus.versions, corpus.origin)
    splits = None if table.splits is None else table.splits.tolist()
    digest = hashlib.sha256(repr((described, splits)).encode(errors="replace"))
    for array in (table.targets, table.known, table.values, table.groups, table.weights):
        digest.update(b"" if array is None else array.tobytes())
    if not corpus.origin:
        digest.update(sketch(corpus.songs, corpus.layout(config)).numpy().tobytes())
    return digest.hexdigest()[:12]
