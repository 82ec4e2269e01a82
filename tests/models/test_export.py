import json
import logging
import subprocess
import sys

import numpy as np
import pytest
import torch

from collannot_torch import Tagger, training
from collannot_torch.audio.recording import Recording
from collannot_torch.config import load_config
from collannot_torch.extraction import FeatureFile
from collannot_torch.features.streams import collate
from collannot_torch.models.export import _invert, _search, trim
from scripts.check_export import differences
from tests.audio.sounds import tune, write
from tests.features.backbones.material import save_model
from tests.material import GOLDEN, KINDS
from tests.training.songs import tunes

WITH_TORCH_ALONE = """
import json, sys
sys.modules.update(collannot_torch=None, torchaudio=None, pytorch_lightning=None, safetensors=None)
import torch

answers = {}
for name, batches in torch.load("batches.pt").items():
    files = {"collannot.json": ""}
    program = torch.export.load(name + ".pt2", extra_files=files).module()
    answers[name] = json.loads(files["collannot.json"]) | {"scores": [program(batch).tolist() for batch in batches]}
print(json.dumps(answers))
"""


def test_every_kind_of_model_scores_alike_with_torch_alone_at_any_batch_and_length(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])  # With pytest's, torch logs every step.
    songs = list(FeatureFile(GOLDEN / "songs.npz").values())
    one_step = songs[0] | {"beats": songs[0]["beats"][:1]}
    long = {name: values.repeat(150 if name == "beats" else 3, 1) for name, values in songs[1].items()}
    taggers = {kind: Tagger.load(GOLDEN / f"{kind}.safetensors", "cpu") for kind in KINDS}
    batches = {}
    for kind, tagger in taggers.items():
        tagger.export(tmp_path / f"{kind}.pt2")
        groups = [[one_step], [long], [*songs, long]]
        batches[kind] = [collate([{n: song[n] for n in tagger.header.layout} for song in group]) for group in groups]
    plain = {kind: [{n: tuple(steps) for n, steps in batch.items()} for batch in own] for kind, own in batches.items()}
    torch.save(plain, tmp_path / "batches.pt")

    result = subprocess.run([sys.executable, "-c", WITH_TORCH_ALONE], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for kind, answer in json.loads(result.stdout).items():
        tagger = taggers.pop(kind)
        assert list(answer["streams"].items()) == [(name, shape.dims) for name, shape in tagger.header.layout.items()]
        assert tuple(map(tuple, answer["labels"])) == tagger.vocabulary.labels
        for scores, batch in zip(answer["scores"], batches[kind], strict=True):
            torch.testing.assert_close(torch.tensor(scores), tagger.score(batch), atol=1e-4, rtol=0)
    assert not taggers


def test_the_command_refuses_a_name_that_could_be_another_file(collannot, tmp_path):
    status, _, messages = collannot("export", "--model", GOLDEN / "crf.safetensors", "-o", "mine.safetensors")
    assert status == 2 and "should end in .pt2" in messages
    assert not (tmp_path / "mine.safetensors").exists()


def clips():
    """Of several lengths, one of them with a fade at its start and silence at both ends."""
    fading = np.pad(tune(3, seed=1) * np.linspace(0, 1, 48_000) ** 4, (9000, 20_000))
    return [clip.astype(np.float32) for clip in (tune(0.8), fading, tune(30, seed=2), tune(5, seed=3))]


def test_a_program_trims_where_reading_a_file_does(tmp_path):
    for clip in clips():
        (excerpt,) = Recording(write(tmp_path / "clip.wav", clip), 30)
        waveforms, lengths = trim(
            torch.tensor(np.pad(clip, (0, 99), constant_values=1))[None], torch.tensor([len(clip)]), 16_000
        )
        np.testing.assert_allclose(waveforms[0, : lengths[0]], excerpt.waveform, atol=1e-4)


def test_the_substitutes_for_onnx_equal_torch():
    factors, ordered, values = torch.randn(3, 19, 40), torch.arange(12.0).view(2, 6), torch.randint(12, (2, 9)).float()
    matrices = factors @ factors.mT / 40 + 0.3 * torch.eye(19)
    torch.testing.assert_close(_invert(matrices)[0], torch.linalg.inv(matrices))
    for right in (False, True):
        assert torch.equal(_search(ordered, values, right=right), torch.searchsorted(ordered, values, right=right))


@pytest.mark.parametrize(("ending", "sets"), [("pt2", "[texture, pulse]"), ("onnx", "[]")])
def test_a_program_from_audio_gives_the_labels_and_scores_of_tag(ending, sets, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
    backbone = f"features.backbone={{name: {save_model('whisper', tmp_path / 'whisper')}, layers: 1}}"
    config = load_config("fast", [f"features.sets={sets}", backbone, "crf.steps=5", "collective=false"])
    tagger = training.train(training.load_songs(tunes(tmp_path, 9), config.features), config).cpu()
    tagger.export(tmp_path / f"program.{ending}", input="audio")
    found = differences(tagger, tmp_path / f"program.{ending}", clips(), tagger.tag(clips()))
    assert found["same labels"] == 4
    assert found["largest error"] < 1e-3
