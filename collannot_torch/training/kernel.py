"""Train the model of `fast` and `default`."""

from typing import cast

import torch

from collannot_torch.models.kernel import KernelCrf
from collannot_torch.models.summary import COVARIANCE_DIMS, Summary
from collannot_torch.training.crf import fit_readout
from collannot_torch.training.job import Fitted, Job
from collannot_torch.training.moments import Moments, fit_standardise
from collannot_torch.training.ridge import fit_ridge

RESTRAINT = 3.0
"""The penalty search knows no couplings, and those take over much of what labels learn from each other's scores."""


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
    probabilities = fit_readout(model.readout, held_out, job, restraint=RESTRAINT if len(job.edges) else 1.0)
    return Fitted(probabilities, held_out[job.watched])


def _fit_summary(summary: Summary, name: str, job: Job) -> None:
    batches = (streams[name] for streams in job.corpus.batches({name: job.layout[name]}, job.run.device))
    with_covariance = "covariance" in summary.statistics
    moments = Moments((steps.values[steps.mask] for steps in batches), with_covariance=with_covariance)
    fit_standardise(summary.standardise, moments)
    if with_covariance:
        summary.basis = moments.principal_axes(summary.standardise.scale)[1][:, :COVARIANCE_DIMS]
