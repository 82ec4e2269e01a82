import json
import pickle
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from collannot_torch import CollannotError, Tagger
from collannot_torch.config import CrfSettings
from collannot_torch.models.checkpoint import fingerprint
from tests.material import GOLDEN

MODEL, SONGS = GOLDEN.with_name("format-2") / "crf.safetensors", GOLDEN / "songs.npz"
BYTES = MODEL.read_bytes()


@pytest.fixture
def rewrite(tmp_path):
    """A copy of the model after `change(header, tensors)`. Another release would also have `signed` it."""

    def rewrite(change, signed=True):
        with safe_open(MODEL, "pt") as file:
            header, tensors = json.loads(file.metadata()["collannot"]), load_file(MODEL)
        change(header, tensors)
        if signed:
            header["identity"] = fingerprint(header, tensors)
        save_file(tensors, tmp_path / "model.safetensors", {"collannot": json.dumps(header)})
        return tmp_path / "model.safetensors"

    return rewrite


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"", "cut short or is no model file", id="empty"),
        pytest.param(BYTES[:200], "cut short", id="cut in the header"),
        pytest.param(BYTES[:-1], "cut short", id="cut in the tensors"),
        pytest.param(pickle.dumps({"weights": [0.5] * 9}), "no model file", id="a pickle"),
        pytest.param(BYTES[:-2] + bytes([BYTES[-2] ^ 1]) + BYTES[-1:], "checksum", id="a flipped bit"),
        pytest.param(BYTES.replace(b"Jazz", b"Funk"), "checksum", id="a renamed label"),
        pytest.param(BYTES.replace(b"layout", b"outlay"), "description cannot be read", id="a lost key"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(tmp_path, content, message):
    (tmp_path / "mine.safetensors").write_bytes(content)
    with pytest.raises(CollannotError, match=rf"mine\.safetensors .*{message}"):
        Tagger.load(tmp_path / "mine.safetensors")


def test_another_programs_tensors_and_a_missing_file_are_named(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "other.safetensors")
    with pytest.raises(CollannotError, match="not a collannot model"):
        Tagger.load(tmp_path / "other.safetensors")
    with pytest.raises(CollannotError, match="model fats is neither a file nor one of: default, fast"):
        Tagger.load("fats")


@pytest.mark.parametrize(
    ("change", "signed", "message"),
    [
        (lambda header, _: header.update(format=99, config=None), True, "has format 99 .* upgrade collannot"),
        (lambda _, tensors: tensors.pop("model.readout.bias"), True, r"does not fit the model: .*model\.readout\.bias"),
        (lambda _, tensors: tensors.pop("model.readout.bias"), False, "checksum"),
        (lambda header, _: header["config"].update(model="os.system"), True, "is damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(rewrite, change, signed, message):
    with pytest.raises(CollannotError, match=message):
        Tagger.load(rewrite(change, signed))


def test_settings_that_another_release_has_or_lacks_do_no_harm(rewrite):
    def change(header, _):
        header["config"] |= {"forest": {"trees": 9}}
        header["config"]["crf"] = {"momentum": 0.9, "feature_edges": True}
        del header["config"]["knn"]

    tagger = Tagger.load(rewrite(change))
    assert tagger.header.config.crf == CrfSettings(feature_edges=True)
    assert tagger.tag(SONGS) == Tagger.load(MODEL).tag(SONGS)


def test_the_identity_follows_the_contents(tmp_path):
    tagger = Tagger.load(MODEL)
    for name in ("first", "same", "changed"):
        tagger.decision.base_rates[0] += name == "changed"
        tagger.save(tmp_path / name)
    first, same, changed = (Tagger.load(tmp_path / name).header.identity for name in ("first", "same", "changed"))
    assert first == same != changed


def test_a_save_that_fails_leaves_the_old_model_and_nothing_else(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        with path.open("wb") as file:
            file.write(data[:100])
        raise OSError("no space left")

    (tmp_path / "mine.safetensors").write_bytes(BYTES)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        Tagger.load(GOLDEN / "knn.safetensors").save(tmp_path / "mine.safetensors")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [BYTES]
