"""Where this process stands among those that `torchrun` or SLURM's `srun` started to train together."""

import os
from typing import NamedTuple

import torch


class Launch(NamedTuple):
    rank: int
    processes: int
    nodes: int


def join_launch() -> Launch:
    """Also makes this process's own GPU the current one."""
    processes = _number("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", 1)
    if processes == 1:
        return Launch(0, 1, 1)
    if torch.cuda.is_available():
        torch.cuda.set_device(_number("LOCAL_RANK", "SLURM_LOCALID", 0))
    return Launch(_number("RANK", "SLURM_PROCID", 0), processes, _number("GROUP_WORLD_SIZE", "SLURM_STEP_NUM_NODES", 1))


def _number(torchrun: str, slurm: str, otherwise: int) -> int:
    return int(os.environ.get(torchrun) or os.environ.get(slurm) or otherwise)
