"""Where this process stands among those that `torchrun` or SLURM's `srun` started to train together."""

import os
from dataclasses import dataclass, field

import torch
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from collannot_torch.errors import CollannotError

SHELL_JOBS = ("bash", "interactive")
"""Under these job names, Lightning takes a SLURM step for a shell whose other tasks run nothing. So do we."""


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    processes: int = 1
    nodes: int = 1
    environment: ClusterEnvironment = field(default_factory=LightningEnvironment)
    """Left to find one itself, Lightning would take a lone process in a SLURM allocation for one task of many."""


class _Srun(SLURMEnvironment):
    """Lightning insists on `--ntasks-per-node` and on the whole allocation. We follow the step as it is."""

    @staticmethod
    def _validate_srun_variables() -> None:
        pass

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        pass


def join_launch() -> Launch:
    """Also makes this process's own GPU the current one."""
    environment: ClusterEnvironment
    if TorchElasticEnvironment.detect():
        environment, nodes = TorchElasticEnvironment(), int(os.environ["GROUP_WORLD_SIZE"])
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and SLURMEnvironment.job_name() not in SHELL_JOBS:
        environment, nodes = _Srun(auto_requeue=False), int(os.environ["SLURM_STEP_NUM_NODES"])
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
