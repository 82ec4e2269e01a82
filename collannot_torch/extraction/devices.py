"""The device that does the work, and threads that each keep to it and to one core."""

import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from collannot_torch.errors import CollannotError

logger = logging.getLogger(__name__)

DEVICE_VARIABLE = "COLLANNOT_DEVICE"

_setting = threading.Lock()


def choose_device(requested: torch.device | str | None = None) -> torch.device:
    """The requested device, or that in `COLLANNOT_DEVICE`, or else this thread's GPU if it works, or else the CPU.

    A GPU always comes with its index, since one without means the first GPU in every new thread.
    """
    name = requested or os.environ.get(DEVICE_VARIABLE) or "auto"
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except RuntimeError:
        raise CollannotError(f"there is no device {name!r}; name auto, cpu, cuda, cuda:N or mps") from None
    if device.type == "cuda" and device.index is None and torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
    if not (fault := _fault(device)):
        return device
    if name != "auto":
        raise CollannotError(f"cannot use the device {name}: {fault}")
    _warn_once(f"Using the CPU, since the installed torch cannot use the GPU: {fault}")
    return torch.device("cpu")


def _fault(device: torch.device) -> str | None:
    """Only running a kernel shows that this build of torch has kernels for the device."""
    try:
        torch.ones(1, device=device).add_(1).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).strip().partition("\n")[0]
    return None


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def single_core_threads(count: int, device: torch.device | None = None) -> ThreadPoolExecutor:
    """Threads in which torch starts no threads of its own, which would spin on cores that others need."""
    return ThreadPoolExecutor(count, "analysis", _settle_in, (device,))


def _settle_in(device: torch.device | None) -> None:
    """`set_num_threads` binds the calling thread and those yet to start. A passing thread undoes the latter."""
    with _setting:
        restore = threading.Thread(target=torch.set_num_threads, args=(torch.get_num_threads(),))
        torch.set_num_threads(1)
        restore.start()
        restore.join()
    if device and device.type == "cuda":
        torch.cuda.set_device(device)
