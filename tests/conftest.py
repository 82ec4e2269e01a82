import os
import signal
import sys
from pathlib import Path

import pytest
import torch

from collannot_torch.cli import main
from collannot_torch.features.backbones.musicnn.weights import WHEEL_VARIABLE, download_wheel


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's cache or index, another test's random numbers, or the signal handler that Ray leaves."""
    monkeypatch.setenv("COLLANNOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLLANNOT_INDEX", str(tmp_path / "index.sqlite"))
    torch.manual_seed(0)
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def collannot(monkeypatch, capsys, tmp_path):
    """Runs a command in this process and in the test's own folder. Gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["collannot", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def data():
    """The folder of research data sets."""
    if "COLLANNOT_DATA" not in os.environ:
        pytest.skip("needs the research data: set COLLANNOT_DATA to its folder")
    return Path(os.environ["COLLANNOT_DATA"]).resolve()


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device("cuda")


@pytest.fixture(scope="session")
def musicnn_wheel(tmp_path_factory):
    """The wheel with the pretrained weights, downloaded at most once. If that fails, so do the tests that need it."""
    return Path(os.environ.get(WHEEL_VARIABLE) or download_wheel(tmp_path_factory.mktemp("musicnn"))).resolve()


@pytest.fixture
def musicnn_weights(musicnn_wheel, monkeypatch):
    """Lets a test, and the commands that it starts, use the backbone without downloading it again."""
    monkeypatch.setenv(WHEEL_VARIABLE, str(musicnn_wheel))
