import pytest

from collannot_torch import Library
from tests.library.material import make_song, use_fake_model


@pytest.fixture
def analysed(monkeypatch):
    return use_fake_model(monkeypatch)


@pytest.fixture
def library(analysed):
    with Library() as library:
        yield library


@pytest.fixture
def music(tmp_path):
    """A folder that holds `0.flac` to `3.flac`."""
    for number in range(4):
        make_song(tmp_path / "music" / f"{number}.flac", 200 + 50 * number)
    return tmp_path.resolve() / "music"
