import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's cache or index, or another test's random numbers."""
    monkeypatch.setenv("COLLANNOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLLANNOT_INDEX", str(tmp_path / "index.sqlite"))
    torch.manual_seed(0)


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
