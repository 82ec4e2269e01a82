"""One training run: its Lightning trainers, their checkpoints, the progress bar and the TensorBoard log."""

import logging
import shutil
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader

from collannot_torch.features.streams import best_device
from collannot_torch.io.progress import Progress
from collannot_torch.training.launch import join_launch

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 5.0
"""The least time between two checkpoints. They are written at the end of an epoch."""

LOG_SECONDS = 5.0


class Run:
    """`job` names the data and the settings: an interrupted run is resumed only by one of the same name."""

    def __init__(self, folder: Path | None = None, job: str = "", device: torch.device | None = None) -> None:
        self.launch = join_launch()
        self.rank, self.processes = self.launch.rank, self.launch.processes
        self.device = device or best_device()
        self.unfinished = None if folder is None else folder / f"unfinished-{job}"
        self.logger = None if folder is None else _Logger(folder)

    def fit(self, module: LightningModule, loader: DataLoader[Any], stage: str, epochs: int, **options: Any) -> None:
        """The loader hands each process its own share, and the same number of batches to all."""
        checkpoint = None if self.unfinished is None else self.unfinished / f"{stage}.ckpt"
        resume = checkpoint is not None and checkpoint.exists()
        if resume:
            logger.info(f"Resuming {stage} from {checkpoint}")
        together = self.processes > 1
        progress = Progress(f"Fitting {stage}", epochs * len(loader))
        # Every epoch draws a random number, and what follows must not depend on how many a resumed run skipped.
        with torch.random.fork_rng(devices=[]), _quiet_lightning(), _honest_exits(), progress:
            trainer = Trainer(
                max_epochs=epochs,
                logger=self.logger or False,
                callbacks=[_Progress(progress), _Save(checkpoint)],
                enable_progress_bar=False,
                enable_model_summary=False,
                use_distributed_sampler=False,
                log_every_n_steps=0,
                accelerator=self.device.type,
                devices=self.processes // self.launch.nodes,
                num_nodes=self.launch.nodes,
                plugins=self.launch.environment,
                strategy=DDPStrategy(broadcast_buffers=False) if together else SingleDeviceStrategy(self.device),
                **options,
            )
            trainer.fit(module, loader, ckpt_path=checkpoint if resume else None, weights_only=True)
        module.to(self.device)

    def finish(self) -> None:
        if self.logger is not None:
            self.logger.finalize("success")
        if self.unfinished is not None and self.rank == 0:
            shutil.rmtree(self.unfinished, ignore_errors=True)


class _Logger(TensorBoardLogger):
    """Writes in bulk. To read each step's values at once, the host would have to wait for the GPU."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "", time.strftime("%Y-%m-%d-%H%M%S"), default_hp_metric=False)
        self.waiting: list[tuple[Any, int | None]] = []
        self.written = time.monotonic()

    def log_metrics(self, metrics: Any, step: int | None = None) -> None:
        self.waiting.append((dict(metrics), step))
        if time.monotonic() - self.written >= LOG_SECONDS:
            self._write()

    def finalize(self, status: str) -> None:
        self._write()
        super().finalize(status)

    def _write(self) -> None:
        for metrics, step in self.waiting:
            super().log_metrics(metrics, step)
        self.waiting, self.written = [], time.monotonic()


class _Progress(Callback):
    """Moves the bar, and hands the logger what the step has logged, still as tensors."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self.progress.advance()
        if isinstance(trainer.logger, _Logger) and trainer.callback_metrics:
            trainer.logger.log_metrics(trainer.callback_metrics, trainer.global_step)


class _Save(Checkpoint):
    """Lightning's `ModelCheckpoint` waits for optimiser steps, and EM takes none.

    A plain `Callback` would be called before the module ends its epoch, and so miss the M step.
    """

    def __init__(self, path: Path | None) -> None:
        self.path, self.saved = path, time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        due = trainer.current_epoch + 1 == trainer.max_epochs or time.monotonic() - self.saved >= CHECKPOINT_SECONDS
        if self.path is not None and trainer.strategy.broadcast(due):
            partial = self.path.with_suffix(".partial")
            trainer.save_checkpoint(partial)
            if trainer.is_global_zero:
                partial.replace(self.path)
            self.saved = time.monotonic()


@contextmanager
def _honest_exits() -> Iterator[None]:
    """Lightning exits with 0 when it is terminated and 1 after Ctrl-C. From us, both would say that a model exists."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        raise stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop from None


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its hints are addressed to the author of a training script, and our users did not write one."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
