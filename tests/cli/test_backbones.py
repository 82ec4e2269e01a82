"""A backbone of `transformers` through the commands. It lies in a folder, and listens at 24 kHz."""

import json
from pathlib import Path

import pytest

from collannot_torch import Tagger
from tests.features.backbones.material import add_own_code, save_model
from tests.material import GENRES, made_up_song, write_table

TRUST = "--trust-remote-code"


def config(name, layer=2, seconds=1):
    backbone = {"name": name, "layers": [layer], "window_seconds": seconds}
    Path("mine.yaml").write_text(
        json.dumps({"features": {"backbone": backbone}, "model": "kernel", "crf": {"steps": 3}})
    )
    return "--config", "mine.yaml"


@pytest.fixture
def songs(collannot, tmp_path):
    save_model("hubert", tmp_path / "hubert")
    paths = [str(made_up_song(tmp_path / f"{seed}.wav", seed, 1.5)) for seed in range(4)]
    write_table(Path("labels.csv"), [{"path": path, "genre": GENRES[seed % 2]} for seed, path in enumerate(paths)])
    return paths


def test_a_model_from_a_feature_file_tags_audio_and_refuses_other_backbones_features(collannot, songs, tmp_path):
    assert collannot("extract", *songs, *config("hubert"), "-o", "own.npz")[0] == 0
    Path(songs[0]).write_text("Training from features needs no audio, even for TensorBoard's clips.")
    assert collannot("train", "labels.csv", *config("hubert"), "--features", "own.npz", "-o", "mine")[0] == 0
    said = json.loads(collannot("tag", songs[1], "--model", "mine", "--format", "jsonl")[1])
    assert said["scores"]["genre"] == pytest.approx(Tagger.load("mine").tag("own.npz")[1]["scores"]["genre"], abs=0.01)

    save_model("hubert", tmp_path / "other")
    for other, cause in [(("other",), "revision"), (("hubert", 1), "backbone_2"), (("hubert", 2, 0.5), "window")]:
        assert collannot("extract", *songs[1:], *config(*other), "-o", "other.npz")[0] == 0
        status, _, messages = collannot("tag", "other.npz", "--model", "mine")
        assert status == 2 and cause in messages


def test_each_command_runs_a_backbones_own_code_only_with_the_flag(collannot, songs, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    add_own_code(tmp_path / "hubert", tmp_path / "ran")
    commands = [
        ("train", "labels.csv", *config("hubert"), "-o", "mine"),
        ("tag", songs[0], "--model", "mine"),
        ("evaluate", "labels.csv", "--model", "mine"),
        # The config's own features are not those of the model that it starts from.
        ("evaluate", "labels.csv", "--config", "fast", "--folds", 2, "--set", "start=mine", "fine_tuning.epochs=1"),
    ]
    for number, command in enumerate(commands):
        monkeypatch.setenv("COLLANNOT_CACHE", str(tmp_path / f"cache {number}"))
        status, _, messages = collannot(*command)
        assert status == 2 and TRUST in messages and Path("ran").exists() == (number > 0)
        assert collannot(*command, TRUST)[0] == 0


@pytest.mark.parametrize(("name", "cause"), [(None, "has no `name`"), ("./gone", "folder ./gone is not there")])
def test_a_backbone_that_is_not_there_is_named(collannot, songs, name, cause):
    status, _, messages = collannot("train", "labels.csv", *config(name), "-o", "mine")
    assert status == 2 and cause in messages
