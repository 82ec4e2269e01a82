"""Train any model by gradient descent on the CRF's loss."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Streams
from collannot_torch.inference.decision import Output
from collannot_torch.models.header import StreamShape
from collannot_torch.models.inputs import select_streams, sketch
from collannot_torch.models.layers import VectorModel, value_units
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Corpus
from collannot_torch.training.datamodule import VECTORS, Batch, SongDataModule
from collannot_torch.training.thresholds import fit_thresholds

THRESHOLD_SONGS = 10_000
DIVERGED = "training diverged: lower the learning rate"


class GradientTraining(LightningModule):
    """Trains a tagger's model, which may be any module from `Streams` to an `Output`, with AdamW.

    A song's loss is `MeanField.loss` summed over its known labels, plus half the squared error of its values, each in
    quarters of its range. `penalty` is added to the mean of that over a batch. `parameter_groups` are the optimiser's
    and may have rates of their own; without them, every parameter that requires a gradient is trained. The rates rise
    over the first `warm_up` of the steps, and fall to zero along a cosine.

    Each epoch logs `train/loss`, `valid/loss`, for values `valid/R2`, and for held-out songs `valid/AUC`.
    """

    units: Tensor
    trainer_options: dict[str, Any]
    """What `fit` hands to the `Trainer` unless the user says otherwise, such as a method's own `max_epochs`."""

    def __init__(
        self,
        tagger: Tagger,
        *,
        learning_rate: float = 1e-3,
        weight_decay: float = 0.0,
        warm_up: float = 0.0,
        parameter_groups: Iterable[dict[str, Any]] | None = None,
        penalty: Callable[[], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.tagger, self.penalty, self.trainer_options = tagger.train(), penalty, {}
        options = {"learning_rate": learning_rate, "weight_decay": weight_decay, "warm_up": warm_up}
        self.save_hyperparameters(hyperparameters(tagger.header.config) | options)
        trainable = [parameter for parameter in tagger.parameters() if parameter.requires_grad]
        groups = [{"params": trainable}] if parameter_groups is None else parameter_groups
        self.groups = [group | {"params": list(group["params"])} for group in groups]
        self.trained = [parameter for group in self.groups for parameter in group["params"]]
        self.frozen = set(trainable) - set(self.trained)
        for parameter in self.frozen:  # Several processes would wait for its gradient.
            parameter.requires_grad_(False)
        self.register_buffer("units", value_units(tagger.vocabulary), persistent=False)
        self.best: dict[str, Any] = {"loss": math.inf, "parameters": []}
        self.validated: list[tuple[Tensor, ...]] = []

    def forward(self, streams: Streams) -> Output:
        """Cross-fitted vectors go straight to the second stage of their model."""
        model = self.tagger.model
        if VECTORS in streams and isinstance(model, VectorModel):
            return model.read_out(streams[VECTORS].values[:, 0])
        return model(select_streams(streams, self.tagger.header.layout))

    def losses(self, output: Output, batch: Batch) -> Tensor:
        """Each song's weighted loss, `(batch,)`."""
        likelihood = self.tagger.header.config.crf.loss == "likelihood"
        mean_field = self.tagger.decision.mean_field
        losses = mean_field.loss(
            output.potentials, batch.targets, batch.known, batch.given, likelihood=likelihood
        ).total
        if output.values is not None:
            errors = (output.values.float() - batch.values.nan_to_num()) / self.units * ~batch.values.isnan()
            losses = losses + errors.square().sum(1) / 2
        return losses * batch.weights

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.losses(self(batch.streams), batch).sum() / batch.share
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=len(batch.rows), sync_dist=True)
        return loss if self.penalty is None else loss + self.penalty()

    def validation_step(self, batch: Batch) -> None:
        output = self(batch.streams)
        ranked = getattr(self.trainer.datamodule, "holds_out", True)  # type: ignore[attr-defined]
        scores = self.tagger.decision.probabilities(output.potentials) if ranked else batch.targets[:, :0]
        errors = batch.values if output.values is None else output.values - batch.values
        self.validated.append((self.losses(output, batch), scores, batch.targets, batch.known, errors, batch.values))

    def on_validation_epoch_end(self) -> None:
        losses, scores, targets, known, errors, values = map(torch.cat, zip(*self.validated, strict=True))
        self.validated = []
        measures = {"valid/loss": losses.mean()}
        if scores.shape[1]:
            measures["valid/AUC"] = 100 * mean_auc(scores, targets >= 0.5, known)
        if values.shape[1]:
            spreads = (values - values.nanmean(0)).square().nansum(0)
            measures["valid/R2"] = (1 - errors.square().nansum(0) / spreads).nanmean()
        self.log_dict(measures, sync_dist=True)
        if not math.isfinite(loss := float(measures["valid/loss"])):
            raise CollannotError(DIVERGED)
        if loss < self.best["loss"] and not self.trainer.sanity_checking:
            self.best = {
                "loss": loss,
                "parameters": [tensor.detach().clone() for tensor in self._learnt()],
            }

    def configure_optimizers(self) -> Any:
        if not self.trained:
            raise CollannotError("this model has nothing left to train by gradient: call `to_tagger` at once")
        options, steps = self.hparams, self.trainer.estimated_stepping_batches
        optimiser = torch.optim.AdamW(
            [dict(group) for group in self.groups], options["learning_rate"], weight_decay=options["weight_decay"]
        )

        def factor(step: int) -> float:
            fall = (1 + math.cos(math.pi * step / steps)) / 2 if steps > 0 else 1
            return min(1, (step + 1) / max(1, options["warm_up"] * steps)) * fall

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["best"] = self.best

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.best = checkpoint["best"]

    @torch.no_grad()
    def to_tagger(self, data: SongDataModule, *, best: bool = True) -> Tagger:
        """The finished tagger. With `best` and held-out songs, it is that of the epoch with the lowest `valid/loss`.

        Thresholds are fitted on the songs that show best how the model treats new ones: cross-fitted, or held out.
        """
        if best and data.holds_out:
            for tensor, kept in zip(self._learnt(), self.best["parameters"], strict=False):
                tensor.copy_(kept)
        if not all(parameter.isfinite().all() for parameter in self.trained):
            raise CollannotError(DIVERGED)
        for parameter in self.frozen:
            parameter.requires_grad_(True)
        tagger, train = self.tagger.eval(), data.original.train
        songs = data.valid if data.holds_out and not data.is_cross_fitted else data.train
        songs = songs.subset(torch.randperm(len(songs.table))[:THRESHOLD_SONGS].sort().values.numpy())
        scores = torch.cat([tagger.decision.probabilities(output.potentials) for output in self.outputs(songs)])
        fit_thresholds(tagger, scores, songs.table, train.table)
        sketches = torch.cat([tagger.sketches.cpu(), sketch(train.songs, tagger.header.layout)])
        tagger.sketches = sketches.unique(dim=0).to(tagger.device)
        sizes = tagger.header.sizes | {"sketches": len(tagger.sketches)}
        tagger.header = replace(tagger.header, sizes=sizes, identity="")
        return tagger

    def outputs(self, corpus: Corpus) -> Iterator[Output]:
        """What the model says of a corpus of the DataModule, batch by batch."""
        first = corpus.songs[0]
        layout = {VECTORS: StreamShape(first[VECTORS].shape[1], 1)} if VECTORS in first else self.tagger.header.layout
        return map(self, corpus.batches(layout, self.tagger.device))

    def _learnt(self) -> list[Tensor]:
        """The trained parameters, and the running statistics of batch norms."""
        return [*self.trained, *(buffer for name, buffer in self.tagger.named_buffers() if ".running_" in name)]


class FineTuning(GradientTraining):
    """Trains a finished tagger further. Labels and values that the table lacks are held to its earlier answers.

    Left alone they would drift, since all labels share weights and couplings.
    """

    def __init__(self, tagger: Tagger, data: SongDataModule, **options: Any) -> None:
        table, (scores, _, values) = data.train.table, tagger.eval().predict(data.train.songs)
        super().__init__(tagger, **options)
        lacking = torch.tensor(~table.known.any(0)), torch.tensor(table.values).isnan().all(0)
        self.earlier = [said.where(lacks, torch.nan) for said, lacks in zip((scores, values), lacking, strict=True)]

    def on_before_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        if not self.training:
            return batch
        scores, values = (said[batch.rows] for said in self.earlier)
        targets, values = batch.targets.where(scores.isnan(), scores), batch.values.where(values.isnan(), values)
        return batch._replace(targets=targets, known=batch.known | ~scores.isnan(), values=values)


def mean_auc(scores: Tensor, present: Tensor, known: Tensor) -> Tensor:
    """The mean ROC-AUC of the labels for which it is defined. All are `(songs, labels)`."""
    scores, present, absent = scores.T.contiguous(), (present & known).T, (~present & known).T
    rivals = scores.masked_fill(~absent, torch.inf).sort().values
    beaten = torch.searchsorted(rivals, scores) + torch.searchsorted(rivals, scores, right=True)
    return ((beaten * present).sum(1) / (2 * present.sum(1) * absent.sum(1))).nanmean()


def hyperparameters(settings: Any, prefix: str = "") -> dict[str, Any]:
    """A config's settings under dotted names, with the plain values that every logger takes."""
    flat: dict[str, Any] = {}
    for name, value in (settings if isinstance(settings, dict) else asdict(settings)).items():
        if isinstance(value, dict):
            flat |= hyperparameters(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value if isinstance(value, bool | int | float | str) else str(value)
    return flat
