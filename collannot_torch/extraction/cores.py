"""How much of the machine is ours, and threads that each keep to one core of it."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch

_setting = threading.Lock()


def allowed_cores() -> int:
    """Those in the process's affinity, or fewer under a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def single_core_threads(count: int) -> ThreadPoolExecutor:
    """Threads in which torch starts no threads of its own: its operations here are too small to share out."""
    return ThreadPoolExecutor(count, "analysis", initializer=_keep_to_one_core)


def _keep_to_one_core() -> None:
    """`set_num_threads` binds the calling thread and those yet to start. A passing thread undoes the latter."""
    with _setting:
        restore = threading.Thread(target=torch.set_num_threads, args=(torch.get_num_threads(),))
        torch.set_num_threads(1)
        restore.start()
        restore.join()
