"""Tune front ends, backbone, attention and CRF together, on the CRF's loss."""

import math
from copy import deepcopy
from typing import Any, cast

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from collannot_torch.errors import CollannotError
from collannot_torch.features.windows import WAVEFORM
from collannot_torch.inference.potentials import full_precision
from collannot_torch.models.end_to_end import EndToEnd, Listener
from collannot_torch.training.end_to_end.augmentation import augment
from collannot_torch.training.end_to_end.batches import Batch
from collannot_torch.training.end_to_end.held_out import HeldOut
from collannot_torch.training.end_to_end.start import NOISE
from collannot_torch.training.job import Job

WARM_UP = 0.1
"""The share of the steps over which the rates rise. Then they fall to zero along a cosine."""


class Tuning(LightningModule):
    """`best` is the model after the epoch with the lowest held-out loss, calibrated. Checkpoints include it."""

    best_loss: Tensor

    def __init__(self, model: EndToEnd, job: Job, held_out: HeldOut) -> None:
        super().__init__()
        self.model, self.best = model, deepcopy(model).requires_grad_(False)
        self.job, self.held_out = job, held_out
        self.register_buffer("best_loss", torch.tensor(torch.inf))
        # To second order, this is the penalty of the ridge regression from which the head starts.
        self.penalties = NOISE / 2 * len(model.head.weight) * job.base_rates * (1 - job.base_rates) / job.known.sum()

    def training_step(self, batch: Batch) -> Tensor:
        rows, streams, seed = batch
        if self.model.listeners:
            patches = streams[WAVEFORM]
            with full_precision(patches.values):
                crops = augment(patches.values, torch.Generator(self.device).manual_seed(seed))
            streams = streams | {WAVEFORM: patches._replace(values=crops)}
        loss = self.model.crf.loss(self.model.logits(streams), self.job.present[rows], self.job.known[rows])
        self.log("end-to-end/loss per label", loss, batch_size=len(rows))
        return loss + (self.penalties * self.model.head.weight.square()).sum()

    def configure_optimizers(self) -> Any:
        """Folded batch norms leave the backbone's tensors on very different scales, so each has a rate of its own."""
        settings, head = self.job.config.end_to_end, self.model.head
        rate, listeners = settings.learning_rate, self._listeners().values()
        rates = [
            *((p, rate) for listener in listeners for p in listener.front_end.parameters()),
            *((p, settings.backbone_rate * _size(p)) for listener in listeners for p in listener.network.parameters()),
            (head.attention, rate / math.sqrt(len(head.attention))),
            (head.weight, rate * _size(head.weight)),
            (head.bias, rate),
            (self.model.crf.coupling, rate / 10),
        ]
        optimiser = torch.optim.Adam([{"params": [parameter], "lr": own} for parameter, own in rates], eps=1e-10)
        steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            return min(1, (step + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        if self.current_epoch == 0 and self.logger is not None:
            self._assess(epochs=0)

    def on_train_batch_end(self, outputs: Any, batch: Batch, index: int) -> None:
        """Not `on_train_epoch_end`, which Lightning calls after the epoch's checkpoint is written."""
        if index + 1 == self.trainer.num_training_batches:
            calibrated, loss = self._assess(self.current_epoch + 1)
            if loss < self.best_loss:
                self.best.load_state_dict(calibrated.state_dict())
                self.best_loss.copy_(loss)

    def _listeners(self) -> dict[str, Listener]:
        return cast(dict[str, Listener], dict(self.model.listeners))

    @torch.no_grad()
    def _assess(self, epochs: int) -> tuple[EndToEnd, Tensor]:
        calibrated = deepcopy(self.model).requires_grad_(False)
        logits = self.held_out.calibrate(calibrated)
        if not logits.isfinite().all():
            raise CollannotError("training diverged: lower end_to_end.learning_rate and end_to_end.backbone_rate")
        if self.logger is not None:
            scores = {f"held out/{name}": value for name, value in self.held_out.scores(calibrated, logits).items()}
            movement = {
                f"front end/{network} {name}": _size(parameter)
                for network, listener in self._listeners().items()
                for name, parameter in listener.front_end.named_parameters()
            }
            self.logger.log_metrics(scores | movement, epochs)
        return calibrated, self.held_out.loss(calibrated, logits)


def _size(parameter: Tensor) -> float:
    """The root mean square."""
    return float(parameter.detach().square().mean().sqrt())
