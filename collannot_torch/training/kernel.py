"""Train the model of `fast` and `default`."""

import logging
from typing import cast

import torch
from torch import Tensor

from collannot_torch.models.kernel import KernelCrf
from collannot_torch.models.readout import Readout
from collannot_torch.models.summary import COVARIANCE_DIMS, Summary
from collannot_torch.training.crf import fit_readout
from collannot_torch.training.job import Fitted, Job
from collannot_torch.training.moments import Moments, fit_standardise
from collannot_torch.training.ridge import fit_ridge

logger = logging.getLogger(__name__)

RESTRAINT = 3.0
"""The penalty search knows no couplings, and those take over much of what labels learn from each other's scores."""

DOUBTFUL_GAIN = 1.0
"""In log-odds per unit of score. Taking scores for probabilities would need at least 4."""


def fit_kernel_crf(model: KernelCrf, job: Job) -> Fitted:
    """The CRF learns from held-out ridge scores, so its probabilities are calibrated for artists that it never saw."""
    for summary, name in zip(model.summaries, job.layout, strict=True):
        _fit_summary(cast(Summary, summary), name, job)
    widths = [block.shape[1] for block in model.blocks(next(job.batches()))]
    songs, done = torch.empty(len(job.present), sum(widths), device=job.run.device), 0
    for streams in job.batches():
        batch = torch.cat(model.blocks(streams), 1)
        songs[done : done + len(batch)] = batch
        done += len(batch)
    held_out = fit_ridge(model.ridge, songs, widths, job)
    if _agree(held_out, job):
        probabilities = fit_readout(model.readout, held_out, job, restraint=RESTRAINT if len(job.edges) else 1.0)
    else:
        logger.warning(
            "The labels of held-out songs could not be told from their features, so the model is little but a guess"
        )
        probabilities = _fit_doubtful_readout(model.readout, job)
    return Fitted(probabilities, held_out[job.watched])


def _agree(held_out: Tensor, job: Job) -> bool:
    """Leaving a song out tilts its scores against its labels. With no signal to outweigh that, a CRF would learn it."""
    rates = job.base_rates
    products = (held_out - rates) * (job.present.float() - rates) * job.known
    return bool((products.sum(0) / (rates * (1 - rates))).sum() > 0)


def _fit_doubtful_readout(readout: Readout, job: Job) -> Tensor:
    """The labels' frequencies and couplings, which each label's own score only nudges."""
    probabilities = fit_readout(readout, job.base_rates.expand_as(job.present), job, shared=False)
    readout.weight = DOUBTFUL_GAIN * torch.eye(len(job.base_rates), device=job.run.device)
    readout.bias = readout.bias - DOUBTFUL_GAIN * job.base_rates
    return probabilities


def _fit_summary(summary: Summary, name: str, job: Job) -> None:
    batches = (streams[name] for streams in job.corpus.batches({name: job.layout[name]}, job.run.device))
    with_covariance = "covariance" in summary.statistics
    moments = Moments((steps.values[steps.mask] for steps in batches), with_covariance=with_covariance)
    fit_standardise(summary.standardise, moments)
    if with_covariance:
        summary.basis = moments.principal_axes(summary.standardise.scale)[1][:, :COVARIANCE_DIMS]
