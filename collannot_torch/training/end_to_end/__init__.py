"""Train the model of `end-to-end`: fit a head on the frozen backbone, then tune all parts together."""

import logging
from copy import copy

import numpy as np
import torch
from torch.utils.data import DataLoader

from collannot_torch.labels import group_folds
from collannot_torch.models.end_to_end import EndToEnd
from collannot_torch.training.end_to_end.batches import SongBatches
from collannot_torch.training.end_to_end.held_out import HeldOut
from collannot_torch.training.end_to_end.start import start
from collannot_torch.training.end_to_end.tuning import Tuning
from collannot_torch.training.job import Fitted, Job

logger = logging.getLogger(__name__)

FEWEST_FOLDS = 8
MOST_HELD_OUT = 2000


def fit_end_to_end(model: EndToEnd, job: Job) -> Fitted:
    """An eighth of the artists is never trained on. It chooses the epoch, calibrates, and sets the thresholds."""
    on_gpu = job.run.device.type == "cuda"
    if not model.listeners:
        logger.warning(
            "These features are no waveforms, so there is no front end or backbone: only attention and the CRF learn"
        )
    elif not on_gpu:
        logger.warning("end-to-end is made for a GPU, and will be slow here. The config `default` trains much sooner")
    job.watched = _held_out_rows(job)
    taught = copy(job)
    taught.known = job.known.index_fill(0, job.watched, False)
    start(model, taught)

    held_out = HeldOut(job)
    module = Tuning(model, taught, held_out)
    loader = DataLoader(SongBatches(taught, module), batch_size=None, pin_memory=on_gpu)  # type: ignore[arg-type,var-annotated]
    precision = "16-mixed" if on_gpu else "32-true"
    with torch.enable_grad():
        job.run.fit(module, loader, "end-to-end", job.config.end_to_end.epochs, precision=precision)
    model.load_state_dict(module.best.state_dict())
    logits = held_out.logits(model)
    return Fitted(model.crf(logits).sigmoid(), logits)


def _held_out_rows(job: Job) -> torch.Tensor:
    labelled = np.flatnonzero(job.corpus.table.known.any(1))
    groups = job.corpus.inner_groups()[labelled]
    if len(np.unique(groups)) == 1:
        groups = labelled
    count = max(FEWEST_FOLDS, len(labelled) // MOST_HELD_OUT)
    folds = group_folds(groups, count, job.config.seed)
    return torch.tensor(labelled[folds == folds.max()], device=job.run.device)  # The largest groups are in the first.
