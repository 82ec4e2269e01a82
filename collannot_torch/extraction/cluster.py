"""The same extraction on the machines of a Ray cluster."""

import logging
import os
import socket
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from collannot_torch.errors import CollannotError
from collannot_torch.extraction.extracted import Extracted
from collannot_torch.extraction.pipeline import extract_here
from collannot_torch.features.code_version import feature_code_version
from collannot_torch.features.settings import FeatureSettings

logger = logging.getLogger(__name__)

try:
    import ray
    import ray.data
except ImportError as error:
    raise CollannotError(f"a cluster needs the `ray` extra (pip install 'ray[data]' 'numpy>=2'): {error}") from error

FILES_PER_CORE = 16
"""The most that a task takes on. Ray repeats a task whose worker dies; the cache there keeps what it had finished."""


def extract_on_cluster(
    paths: Iterable[str], settings: FeatureSettings, address: str
) -> Generator[Extracted, None, None]:
    """A task has one core, or, if the cluster has GPUs, one GPU and its share of that machine's cores."""
    paths = [str(path) for path in paths]
    if not paths:
        return
    with _connection(address):
        machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        shares = [machine.get("CPU", 0) // machine["GPU"] for machine in machines if machine.get("GPU")]
        cores = max(1, int(min(shares, default=1)))
        at_once = int(sum(machine.get("GPU" if shares else "CPU", 0) for machine in machines))
        size = max(1, min(FILES_PER_CORE * cores, len(paths) // max(1, 4 * at_once)))
        # As bytes, since a file's name need not be valid Unicode.
        names = [os.fsencode(Path(path).absolute()) for path in paths]
        tasks = [{"names": b"\0".join(names[start : start + size])} for start in range(0, len(names), size)]
        dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks))
        dataset.context.execution_options.preserve_order = True
        dataset.context.enable_progress_bars = False
        work = partial(_extract_task, settings=settings, code=feature_code_version(), cores=cores, gpu=bool(shares))
        results = dataset.flat_map(work, num_cpus=cores, num_gpus=int(bool(shares)))
        try:
            for path, row in zip(paths, results.iter_rows(), strict=True):
                if row["refusal"]:
                    raise CollannotError(row["refusal"])
                yield Extracted.from_bytes(path, row["extracted"])
        except ray.exceptions.RayError as error:
            raise CollannotError(f"the cluster failed: {str(error).strip().splitlines()[-1]}") from error


def _extract_task(
    task: dict[str, Any], settings: FeatureSettings, code: bytes, cores: int, gpu: bool
) -> list[dict[str, Any]]:
    """Why a machine cannot do the work comes back as a row, since Ray would bury an exception in its own."""
    paths = map(os.fsdecode, task["names"].split(b"\0"))
    try:
        if code != feature_code_version():
            raise CollannotError("its collannot computes features with other code; install one version everywhere")
        results = extract_here(paths, settings, "cuda" if gpu else "cpu", cores)
        return [{"extracted": result.to_bytes(), "refusal": ""} for result in results]
    except CollannotError as error:
        return [{"extracted": b"", "refusal": f"on the cluster's machine {socket.gethostname()}: {error}"}]


@contextmanager
def _connection(address: str) -> Iterator[None]:
    """A program that is connected already keeps its connection, and its own settings for Ray's logs."""
    if ray.is_initialized():
        yield
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Ray reports a lost worker on standard output, where our results go, and has no setting for that.
    with patch(
        "ray._private.worker.print_to_stdstream", lambda data, ignore_prefix: logger.info(" ".join(data["lines"]))
    ):
        try:
            if address != "auto":
                _knock(address)
            ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise CollannotError(f"cannot reach a Ray cluster at {address}: {error}") from error
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        try:
            yield
        finally:
            ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    place = urlsplit(f"//{address}")
    if not place.hostname or not place.port:
        raise ValueError("the address should be HOST:PORT, or auto")
    socket.create_connection((place.hostname, place.port), timeout=10).close()
