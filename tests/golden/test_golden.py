"""Users keep their model files. If these fail after a release, go on reading the old format and add a new one."""

import json
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from collannot_torch import Tagger
from collannot_torch.config import Config
from collannot_torch.models.header import FORMAT_VERSION, read_header

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("format-*/*.safetensors"))


def test_the_current_format_has_a_file_of_every_kind_of_model():
    kinds = {read_header(path).config.model for path in MODELS if path.parent.name == f"format-{FORMAT_VERSION}"}
    assert kinds == set(get_args(get_type_hints(Config)["model"])) - {"custom"}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_says_what_it_said_when_it_was_made(path):
    stored = [json.loads(line) for line in path.with_suffix(".jsonl").read_text().splitlines()]
    tagger = Tagger.load(path)
    tolerance = 0.01 if tagger.header.reads_audio else 1e-4
    for song, then in zip(tagger.tag(path.with_name(stored[0]["input"])), stored, strict=True):
        assert song["labels"] == then["labels"]
        assert song["scores"] == {name: pytest.approx(own, abs=tolerance) for name, own in then["scores"].items()}
