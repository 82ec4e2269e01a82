"""Fit the first stage of the model of `fast` and `default`."""

import logging
from collections.abc import Iterable

import torch
from torch import Tensor

from collannot_torch.config import Config
from collannot_torch.features.streams import Steps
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

DOUBTFUL_GAIN = 1.0
"""The log-odds per unit of a score that could not be confirmed. Taking scores for probabilities would need 4."""

DEAD = 1e-3
"""An embedding's unit is left out if it varies less than this share of the median: other music would saturate it."""

BASE_VARIANCES = {PROBABILITIES: 0.6, LOGITS: 0.4}
"""The mix starts with this trust in an extended model's answers, which few songs cannot overturn."""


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

    labels = slice(len(targets.vocabulary))
    doubtful = len(targets.vocabulary) and not _agree(held_out[:, labels], targets.labels())
    if doubtful:
        logger.warning(
            "The labels of held-out songs could not be told from their features, so the model is little but a guess"
        )
        held_out[:, labels] = targets.means[labels]
    module = readout_training(tagger, held_out, targets, COUPLED_PENALTY_FACTOR if len(edges) else 1.0)
    if doubtful:  # The readout learns the labels' frequencies and couplings, which each label's own score only nudges.
        model.readout.standardise.mean[labels], model.readout.standardise.scale[labels] = targets.means[labels], 1
        model.readout.common_gain.fill_(DOUBTFUL_GAIN)

    return module, data.cross_fitted(tagger, held_out)


def _agree(held_out: Tensor, labels: Targets) -> bool:
    """Leaving a song out tilts its scores against its labels. With no signal to outweigh that, a CRF would learn it."""
    rates = labels.means
    products = (held_out - rates) * (labels.columns - rates) * labels.known
    return bool((products.sum(0) / (rates * (1 - rates))).sum() > 0)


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
            torch.where(scale > 0, 1 / scale, 0) if name == PROBABILITIES else scale.new_ones(sum(statistics.widths))
        )
        importance.append(spread / spread.square().mean().sqrt().clamp(min=1e-12))
        variances += [BASE_VARIANCES.get(name, 0.6 / len(model.ridge.widths))] * len(statistics.widths)
    return importance[0].new_tensor(variances), torch.cat(importance)
