import json
import logging
import subprocess
import sys

import torch

from collannot_torch import Tagger
from collannot_torch.extraction import FeatureFile
from collannot_torch.features.streams import collate
from tests.material import GOLDEN, KINDS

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
