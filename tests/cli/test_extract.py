import numpy as np
import pytest
from typer.testing import CliRunner

from collannot_torch.cli import app
from collannot_torch.errors import CollannotError
from tests.audio.sounds import tune, write


def extract(*arguments):
    return CliRunner().invoke(app, ["extract", *map(str, arguments), "--config", "duan-crf"], catch_exceptions=False)


def test_good_files_are_written_and_bad_ones_named(tmp_path):
    write(tmp_path / "music/good.flac", tune(3))
    assert extract(tmp_path / "music", "-o", tmp_path / "out.npz").exit_code == 0
    (tmp_path / "music/bad.mp3").touch()
    result = extract(tmp_path / "music", "-o", tmp_path / "out.npz")
    assert result.exit_code == 1
    assert "bad.mp3: the file is empty" in result.stderr
    with np.load(tmp_path / "out.npz") as arrays:
        assert {song: beats.shape[1] for song, beats in arrays.items()} == {
            (tmp_path / "music/good.flac").as_posix(): 102
        }


def test_the_users_own_embeddings_are_not_replaced(tmp_path):
    np.savez(output := tmp_path / "mine.npz", song=[1.0])
    with pytest.raises(CollannotError, match="not written by collannot"):
        extract(write(tmp_path / "a.wav", tune(1)), "-o", output)
    assert list(np.load(output)) == ["song"]


@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("music", "music/a.wav", r"end in \.npz"),
        ("music", "missing/a.npz", "cannot write"),
        ("none", "a.npz", "no audio"),
        ("misspelt", "a.npz", "no such file"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(tmp_path, source, output, cause):
    write(tmp_path / "music/a.wav", tune(1))
    (tmp_path / "none").mkdir()
    with pytest.raises(CollannotError, match=cause):
        extract(tmp_path / source, "-o", tmp_path / output)
    assert not (tmp_path / "cache").exists()
