"""Fit the first stage of the model of `fast` and `default`."""

import logging
from collections.abc import Iterable

import torch
from torch import Tensor

from collannot_torch.config import Config
from collannot_torch.features.streams import Steps
from collannot_torch.labels.spelling import some
from collannot_torch.models.extension import LOGITS, PROBABILITIES
from collannot_torch.models.kernel import COVARIANCE_DIMS, KernelCRF, Statistics
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Targets
from collannot_torch.training.datamodule import SongDataModule
from collannot_torch.training.gradient import GradientTraining
from collannot_torch.training.moments import Moments, fit_standardise
from collannot_torch.training.readout import choose_edges, readout_training
from collannot_torch.training.ridge import fit_ridge
from collannot_torch.training.run import Run

logger = logging.getLogger(__name__)

COUPLED_PENALTY_FACTOR = 3.0
"""The penalty search knows no couplings, and those take over much of what labels learn from each other's scores."""

NUDGE = 0.4
"""A score that could not be confirmed counts this much of one that could, by its spread over the training songs."""

DEAD = 1e-3
"""An embedding's unit is left out if it varies less than this share of the median: other music would saturate it."""

BASE_VARIANCE = 0.2
"""The mix starts with this trust in each stream of an extended model's answers, four times that in one of features."""


def prepare_kernel(data: SongDataModule, config: Config, run: Run) -> tuple[GradientTraining, SongDataModule]:
    """The CRF learns from held-out ridge scores, so its probabilities are calibrated for artists that it never saw."""
    corpus, targets, edges = data.train, Targets.of(data.train, run.device), choose_edges(data.train.table, config)
    header = data.header(config, edges=len(edges), landmarks=min(len(corpus.table), config.kernel.landmarks))
    model = KernelCRF(header)
    model.readout.edges = edges
    tagger = Tagger(header, model).to(run.device)
    for statistics, name in zip(model.statistics, header.layout, strict=True):
        assert isinstance(statistics, Statistics)
        _fit_statistics(
            statistics, name, (streams[name] for streams in corpus.batches({name: header.layout[name]}, run.device))
        )
    songs, done = torch.empty(len(corpus.table), sum(model.ridge.widths), device=run.device), 0
    for batch in map(model.describe, corpus.batches(header.layout, run.device)):
        songs[done : done + len(batch)] = batch
        done += len(batch)
    held_out = fit_ridge(
        model.ridge, songs, targets, *(_trust_in_base(model, list(header.layout)) if LOGITS in header.layout else ())
    )

    doubtful = _doubtful(held_out, targets)
    held_out = torch.where(doubtful, targets.means, held_out)
    factor, alike = COUPLED_PENALTY_FACTOR if len(edges) else 1.0, LOGITS in header.layout and not doubtful.any()
    module = readout_training(tagger, held_out, targets, factor, alike=alike)
    # The readout learns nothing from a doubtful label's score, which then only nudges the label's own frequency.
    standardise, labels = model.readout.standardise, slice(len(targets.vocabulary))
    if doubtful[labels].any():
        departures = model.encode(next(corpus.batches(header.layout, run.device))) - targets.means
        nudges = NUDGE / departures.square().mean(0).sqrt().clamp(min=1e-5)
        standardise.mean = targets.means.where(doubtful, standardise.mean)
        standardise.scale[labels] = nudges.where(doubtful, standardise.scale)[labels]
    return module, data.cross_fitted(tagger, held_out)


def _doubtful(held_out: Tensor, targets: Targets) -> Tensor:
    """The columns of the categories and values whose held-out scores do not agree with the truth.

    Leaving a song out tilts its scores against its labels. With no signal to outweigh that, a CRF would learn to turn
    them round.
    """
    vocabulary, means, labels = targets.vocabulary, targets.means, len(targets.vocabulary)
    agreement = ((held_out - means) * (targets.columns - means) * targets.known).sum(0)
    agreement[:labels] /= (means * (1 - means))[:labels]
    spans = [*vocabulary.spans, *(slice(place, place + 1) for place in range(labels, len(means)))]
    doubtful, names = torch.zeros_like(means, dtype=torch.bool), []
    for name, span in zip([*(own.name for own in vocabulary.categories), *vocabulary.value_names], spans, strict=True):
        if agreement[span].sum() < 0:
            doubtful[span] = True
            names.append(name)
    if names:
        logger.warning(f"Held-out songs could not be told apart in {some(names)}, so that is little but a guess")
    return doubtful


def _fit_statistics(statistics: Statistics, name: str, batches: Iterable[Steps]) -> None:
    rows = (steps.values[steps.mask] if statistics.reads_steps else steps.mean() for steps in batches)
    moments = Moments(rows, with_covariance=statistics.basis is not None)
    fit_standardise(statistics.standardise, moments)
    if name.endswith("_embedding"):
        statistics.standardise.scale *= moments.deviation > DEAD * moments.deviation.median()
    if statistics.basis is not None:
        statistics.basis = moments.principal_axes(statistics.standardise.scale)[1][:, :COVARIANCE_DIMS]


def _trust_in_base(model: KernelCRF, names: list[str]) -> tuple[Tensor, Tensor]:
    """The blocks' first variances, and the columns' importance, by which probabilities keep their own scale."""
    variances, importance = [], []
    for name, statistics in zip(names, model.statistics, strict=True):
        assert isinstance(statistics, Statistics)
        scale = statistics.standardise.scale
        spread = (
            torch.where(scale > 0, 1 / scale, 0)
            if name.startswith(PROBABILITIES)
            else scale.new_ones(sum(statistics.widths))
        )
        importance.append(spread / spread.square().mean().sqrt().clamp(min=1e-12))
        variances += [BASE_VARIANCE / (1 if name.startswith((PROBABILITIES, LOGITS)) else 4)] * len(statistics.widths)
    return importance[0].new_tensor(variances), torch.cat(importance)
