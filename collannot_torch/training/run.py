"""One training run: its processes, its Lightning trainers, their checkpoints, and the TensorBoard log."""

import inspect
import logging
import os
import shutil
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from collannot_torch.audio.decoders import allowed_cores
from collannot_torch.errors import CollannotError
from collannot_torch.extraction.devices import choose_device
from collannot_torch.io.progress import Progress
from collannot_torch.labels.spelling import suggestion
from collannot_torch.models.layers import MOST_COUPLED_LABELS

if TYPE_CHECKING:
    from collannot_torch.training.datamodule import SongDataModule

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 5.0
"""The least time between two checkpoints. They are written at the end of an epoch."""

SHELL_JOBS = ("bash", "interactive")
"""Under these job names, Lightning takes a SLURM step for a shell whose other tasks run nothing. So do we."""


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    processes: int = 1
    nodes: int = 1
    environment: ClusterEnvironment = field(default_factory=LightningEnvironment)
    """Left to find one itself, Lightning would take a lone process in a SLURM allocation for one task of many."""


def join_launch() -> Launch:
    """Also makes this process's own GPU the current one."""
    environment: ClusterEnvironment
    if TorchElasticEnvironment.detect():
        environment, nodes = TorchElasticEnvironment(), int(os.environ["GROUP_WORLD_SIZE"])
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and SLURMEnvironment.job_name() not in SHELL_JOBS:
        tasks, nodes = int(os.environ["SLURM_STEP_NUM_TASKS"]), int(os.environ["SLURM_STEP_NUM_NODES"])
        # Lightning reads the step's shape from these, which `srun` may leave as they are for the whole allocation.
        os.environ.update(SLURM_NTASKS_PER_NODE=str(tasks // nodes), SLURM_NNODES=str(nodes))
        environment = SLURMEnvironment(auto_requeue=False)
    else:
        return Launch()
    processes = environment.world_size()
    per_node = processes // nodes
    if processes % nodes or environment.global_rank() != environment.node_rank() * per_node + environment.local_rank():
        raise CollannotError("every node must run the same number of processes, with consecutive ranks")
    if torch.cuda.is_available():
        if (gpus := torch.cuda.device_count()) < per_node:
            raise CollannotError(
                f"{per_node} processes on a node need a GPU each, and this one sees {gpus}; "
                "with srun, ask for --gpus-per-node and not --gpus-per-task"
            )
        torch.cuda.set_device(environment.local_rank())
    return Launch(environment.global_rank(), processes, nodes, environment)


def check_trainer_options(options: dict[str, Any]) -> None:
    """Refuse what Lightning would refuse only after the songs have been analysed."""
    names = list(inspect.signature(Trainer).parameters)
    for name in options.keys() - names:
        raise CollannotError(f"Lightning's Trainer has no option {name!r}{suggestion(name, names)}")
    if str(options.get("precision")).endswith("-true") and options["precision"] != "32-true":
        raise CollannotError("a model keeps its weights in float32: choose the precision bf16-mixed or 16-mixed")
    with _quiet_lightning():
        Run().trainer(1, [], options)


class Run:
    """`name` stands for the data and the settings: an interrupted run is resumed only by one of the same name.

    A run that is `alone` takes no notice of the other processes of its launch.
    """

    def __init__(
        self, folder: Path | None = None, name: str = "", device: torch.device | None = None, alone: bool = False
    ) -> None:
        self.launch = Launch() if alone else join_launch()
        self.device = device or choose_device()
        if self.device.type == "mps":  # The statistics need float64, which MPS lacks. It still computes the features.
            self.device = torch.device("cpu")
        self.unfinished = None if folder is None else folder / f"unfinished-{name}"
        version = time.strftime("%Y-%m-%d-%H%M%S")
        self.logger = None if folder is None else TensorBoardLogger(folder, "", version, default_hp_metric=False)

    def trainer(self, epochs: int, callbacks: list[Callback], options: dict[str, Any]) -> Trainer:
        """`options` are the user's, and win over ours. Their callbacks join ours."""
        launch, theirs = self.launch, options.get("callbacks") or []
        ours: dict[str, Any] = {
            "max_epochs": epochs,
            "logger": self.logger or False,
            "enable_progress_bar": False,
            "enable_model_summary": False,
            "num_sanity_val_steps": 0,
            "accelerator": self.device.type,
            "devices": launch.processes // launch.nodes,
            "num_nodes": launch.nodes,
            "plugins": launch.environment,
            "strategy": DDPStrategy(broadcast_buffers=False)
            if launch.processes > 1
            else SingleDeviceStrategy(self.device),
        }
        ours |= options
        ours["callbacks"] = [*callbacks, *(theirs if isinstance(theirs, list) else [theirs])]
        try:
            return Trainer(**ours)
        except (MisconfigurationException, ValueError, TypeError, AttributeError) as error:
            raise CollannotError(f"Lightning refuses the trainer's options: {error}") from error

    def fit(self, module: LightningModule, data: "SongDataModule", stage: str, epochs: int, **options: Any) -> None:
        checkpoint = None if self.unfinished is None else self.unfinished / f"{stage}.ckpt"
        resume = checkpoint is not None and checkpoint.exists()
        if resume:
            logger.info(f"Resuming {stage} from {checkpoint}")
        progress = Progress(f"Fitting {stage}")
        # Every epoch draws a random number, and what follows must not depend on how many a resumed run skipped.
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), _quiet_lightning(), _honest_exits(), progress:
            trainer = self.trainer(epochs, [_Progress(progress), _Save(checkpoint)], options)
            if not (data.holds_out or trainer.loggers or options):  # Nobody would read the scores.
                trainer.limit_val_batches = 0
            progress.total = len(data.train_dataloader()) * (trainer.max_epochs or epochs)
            # A readout's tensors are too small to share out, and idle threads would spin on cores that others need.
            is_small = data.is_cross_fitted and len(data.train.table.vocabulary) <= MOST_COUPLED_LABELS
            with threads(1 if is_small else allowed_cores()):
                trainer.fit(module, data, ckpt_path=checkpoint if resume else None, weights_only=True)
        module.to(self.device)

    def finish(self) -> None:
        if self.logger is not None:
            self.logger.finalize("success")
        if self.unfinished is not None and self.launch.rank == 0:
            shutil.rmtree(self.unfinished, ignore_errors=True)


class _Progress(Callback):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_train_batch_end(self, *_: Any) -> None:
        self.progress.advance()


class _Save(Checkpoint):
    """Unlike `ModelCheckpoint`, saves by the clock but only at the end of an epoch, where a run resumes exactly."""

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
def threads(most: int) -> Iterator[None]:
    """Keep torch to at most this many threads. By itself it ignores a container's quota."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, most))
    try:
        yield
    finally:
        torch.set_num_threads(before)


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
