"""The same extraction on the machines of a Ray cluster."""

import logging
import os
import socket
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from collannot_torch.audio.files import Source, Stretch
from collannot_torch.errors import CollannotError
from collannot_torch.extraction.devices import choose_device
from collannot_torch.extraction.extracted import Extracted
from collannot_torch.extraction.pipeline import extract_here
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.versions import check_versions, versions_of

try:
    import ray
except ImportError as error:
    raise CollannotError(f"a cluster needs the `ray` extra (pip install ray): {error}") from error

FILES_PER_CORE = 16
"""The most that a task takes on. Ray repeats a task whose worker dies."""

TASKS_AHEAD = 4
"""For each task that can run at once."""


def extract_on_cluster(
    sources: Iterable[Source], settings: FeatureSettings, address: str, cache: bool
) -> Generator[Extracted, None, None]:
    """A task has one core, or, if the cluster has GPUs, one GPU and its share of that machine's cores."""
    if not (stretches := list(map(Stretch.of, sources))):
        return
    with _connection(address):
        machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        shares = [machine.get("CPU", 0) // machine["GPU"] for machine in machines if machine.get("GPU")]
        cores = max(1, int(min(shares, default=1)))
        ahead = TASKS_AHEAD * max(1, int(sum(machine.get("GPU" if shares else "CPU", 0) for machine in machines)))
        size = max(1, min(FILES_PER_CORE * cores, len(stretches) // ahead))
        # By default Ray starts a new process for every task that has a GPU, and each would import torch again.
        task = ray.remote(num_cpus=cores, num_gpus=int(bool(shares)), max_calls=0)(_extract_task)
        how = settings, versions_of(settings), "cuda" if shares else "cpu", cores, cache
        started: deque[tuple[list[Stretch], Any]] = deque()
        for first in range(0, len(stretches), size):
            part = stretches[first : first + size]
            started.append((part, task.remote([stretch.absolute() for stretch in part], *how)))
            if len(started) == ahead:
                yield from _results(*started.popleft())
        while started:
            yield from _results(*started.popleft())


def _extract_task(
    stretches: list[Stretch], settings: FeatureSettings, versions: dict[str, int], device: str, cores: int, cache: bool
) -> list[bytes] | str:
    """Why a machine cannot do the work comes back as text, since Ray would bury an exception in its own."""
    try:
        check_versions(versions, settings, "the calling program")
        return [result.to_bytes() for result in extract_here(stretches, settings, choose_device(device), cores, cache)]
    except CollannotError as error:
        return f"on the cluster's machine {socket.gethostname()}: {error}"


def _results(stretches: list[Stretch], task: Any) -> list[Extracted]:
    try:
        results = ray.get(task)
    except ray.exceptions.RayError as error:
        raise CollannotError(f"the cluster failed: {str(error).strip().splitlines()[-1]}") from error
    if isinstance(results, str):
        raise CollannotError(results)
    return [Extracted.from_bytes(stretch.path, data) for stretch, data in zip(stretches, results, strict=True)]


@contextmanager
def _connection(address: str) -> Iterator[None]:
    """A program that is connected already keeps its connection, and its own settings for Ray's logs."""
    if ray.is_initialized():
        yield
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":
            _check_reachable(address)
        ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError) as error:
        raise CollannotError(f"cannot reach a Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    place = urlsplit(f"//{address}")
    if not place.hostname or not place.port:
        raise ValueError("the address should be HOST:PORT, or auto")
    socket.create_connection((place.hostname, place.port), timeout=10).close()
