import socket
import sys
import tempfile
import threading
from contextlib import suppress

import psutil
import pytest

from collannot_torch.errors import CollannotError
from collannot_torch.extraction import extract
from collannot_torch.features.settings import FeatureSettings
from tests.audio.sounds import tune, write

SETTINGS = FeatureSettings(("duan",), section_seconds=4)


@pytest.fixture
def ray(monkeypatch):
    """Ray, kept to this machine."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this means 127.0.0.1 only.
    ray = pytest.importorskip("ray")
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    # Even with the dashboard and usage statistics off, this server asks cloud metadata addresses where it runs.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *arguments, **options: None)
    return ray


@pytest.fixture
def two_nodes(ray, monkeypatch):
    from ray.cluster_utils import Cluster

    folder = tempfile.TemporaryDirectory()  # pytest's own have names too long for Ray's sockets.
    for variable in ("HOME", "RAY_TMPDIR"):
        monkeypatch.setenv(variable, folder.name)
    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True)
        yield cluster
    finally:
        cluster.shutdown()
        folder.cleanup()


def kill_a_busy_worker(cache, killed, finished):
    while not killed and not finished.wait(0.01):
        if any(cache.glob("features/*/*")):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if not killed and "_extract_task" in " ".join(process.cmdline()):
                        process.kill()
                        killed.append(process)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_two_nodes_give_the_local_results_though_a_worker_is_killed(tmp_path, monkeypatch, ray, two_nodes):
    paths = [write(tmp_path / f"{seed}.flac", tune(5 + seed % 7, seed=seed)) for seed in range(24)]
    paths.insert(5, str(tmp_path / "missing.mp3"))
    options, remote_function = [], ray.remote
    monkeypatch.setattr(ray, "remote", lambda **given: options.append(given) or remote_function(**given))
    killed, finished = [], threading.Event()
    threading.Thread(target=kill_a_busy_worker, args=(tmp_path / "cache", killed, finished), daemon=True).start()
    try:
        remote = list(extract(paths, SETTINGS, cluster=two_nodes.address))
    finally:
        finished.set()
    assert killed
    assert options[0]["max_calls"] == 0
    monkeypatch.setenv("COLLANNOT_CACHE", str(tmp_path / "local cache"))
    for there, here in zip(remote, extract(paths, SETTINGS, device="cpu"), strict=True):
        assert (there.path, there.to_bytes()) == (here.path, here.to_bytes())

    # In the same test, since a cluster is slow to start.
    monkeypatch.setattr("collannot_torch.extraction.cluster.versions_of", lambda settings: {"duan": 99})
    with pytest.raises(CollannotError, match=r"on the cluster.*version 99 of the duan features"):
        list(extract(paths[:1], SETTINGS, cluster=two_nodes.address))


def test_an_address_without_a_cluster_is_refused_at_once(ray):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "local"):
            with pytest.raises(CollannotError, match=f"cannot reach a Ray cluster at {address}"):
                list(extract(["a.mp3"], SETTINGS, cluster=address))


def test_if_ray_cannot_be_imported_the_error_names_the_extra_and_the_cause(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "collannot_torch.extraction.cluster", raising=False)
    with pytest.raises(CollannotError, match=r"`ray` extra.*import of ray halted"):
        extract(["a.mp3"], SETTINGS, cluster="auto")
