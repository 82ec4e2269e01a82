import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones.musicnn.weights import WHEEL_VARIABLE, read_checkpoint
from collannot_torch.io.files import cache_folder

CHECKPOINT_BYTES = 9_465_596


@pytest.fixture
def plain_pip(monkeypatch):
    """pip without this machine's settings, and no local wheel."""
    for variable in [WHEEL_VARIABLE, *(name for name in os.environ if name.startswith("PIP_"))]:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("no_proxy", "*")


def test_callers_that_start_together_share_one_download(musicnn_wheel, plain_pip, monkeypatch, caplog):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", musicnn_wheel.parent.as_uri())
    with ThreadPoolExecutor(3) as pool:
        checkpoints = list(pool.map(read_checkpoint, ["msd", "mtt", "msd"]))
    assert [len(checkpoint) for checkpoint in checkpoints] == [CHECKPOINT_BYTES] * 3
    assert " ".join(caplog.messages).count("Downloading") == 1
    assert {path.name for path in (cache_folder() / "musicnn").iterdir()} <= {"msd", "mtt", "lock"}


def test_without_a_network_the_error_names_both_ways_out(plain_pip, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        with pytest.raises(CollannotError, match=f"(?i:refused).*`fast`.*{WHEEL_VARIABLE}"):
            read_checkpoint("msd")


@pytest.mark.parametrize(("scheme", "cause"), [("http", "503"), ("https", "SSL")])
def test_a_failed_download_names_its_cause(plain_pip, monkeypatch, scheme, cause):
    class Unavailable(BaseHTTPRequestHandler):
        timeout = 1

        def handle(self):
            self.request.recv(4096)
            self.wfile.write(b"HTTP/1.0 503 Service Unavailable\r\n\r\n")

    with HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"{scheme}://127.0.0.1:{server.server_port}")
        with pytest.raises(CollannotError, match=cause):
            read_checkpoint("msd")


def test_a_filled_cache_needs_no_wheel(musicnn_weights, monkeypatch, tmp_path):
    read_checkpoint("msd")
    monkeypatch.setenv(WHEEL_VARIABLE, str(tmp_path / "gone.whl"))
    assert len(read_checkpoint("mtt")) == CHECKPOINT_BYTES


def test_one_changed_byte_in_the_cache_is_repaired(musicnn_weights):
    original = read_checkpoint("mtt")
    (cache_folder() / "musicnn" / "mtt").write_bytes(bytes([original[0] ^ 1]) + original[1:])
    assert read_checkpoint("mtt") == original


def test_a_wheel_with_another_hash_is_refused(monkeypatch, tmp_path):
    (tmp_path / "other.whl").write_bytes(b"something else")
    monkeypatch.setenv(WHEEL_VARIABLE, str(tmp_path / "other.whl"))
    with pytest.raises(CollannotError, match=r"other\.whl is damaged.*SHA-256"):
        read_checkpoint("msd")


def test_a_missing_wheel_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv(WHEEL_VARIABLE, str(tmp_path / "gone.whl"))
    with pytest.raises(CollannotError, match=r"gone\.whl is not a file"):
        read_checkpoint("msd")


def test_a_cache_that_cannot_be_written_is_reported():
    cache_folder().touch()
    with pytest.raises(CollannotError, match="cannot put musicnn's weights in the cache"):
        read_checkpoint("msd")
