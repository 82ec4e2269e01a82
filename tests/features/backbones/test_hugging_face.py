import re
from dataclasses import asdict

import pytest
import torch
from transformers import AutoFeatureExtractor, AutoModel

from collannot_torch.config import build
from collannot_torch.errors import CollannotError, UntrustedCodeError
from collannot_torch.features.backbones import pinned
from collannot_torch.features.backbones.hugging_face import HuggingFaceEncoder
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.loudness import normalise_loudness
from collannot_torch.features.settings import BackboneSettings, FeatureSettings
from collannot_torch.features.spectrum import functional
from tests.features.backbones.material import add_own_code, save_model
from tests.features.checks import assert_same, music, run


def settings_for(name, sets=(), **options):
    return pinned(FeatureSettings(sets, backbone=BackboneSettings(name, **options)))


@pytest.mark.parametrize(
    ("name", "rate", "seconds", "options"),
    [
        ("openai/whisper-tiny", 16_000, 30, {"layers": (1, 2)}),
        ("facebook/wav2vec2-base-960h", 16_000, 1, {"layers": (2, 12), "window_seconds": 1}),
        ("whisper", 16_000, 2, {"layers": (0, 3)}),
        ("hubert", 24_000, 10, {"layers": (0, 1)}),
        ("ast", 16_000, 1.015, {"layers": (1, 3)}),
        ("clap", 48_000, 10, {"layers": (1, 4)}),
    ],
)
@torch.no_grad()
def test_streams_are_the_moments_of_the_hidden_states_that_transformers_gives(name, rate, seconds, options, tmp_path):
    name = name if "/" in name else save_model(name, tmp_path / name)
    settings = settings_for(name, **options)
    assert (settings.sample_rate, settings.backbone.window_seconds) == (rate, pytest.approx(seconds))
    assert re.fullmatch("[0-9a-f]{40}|sha256:[0-9a-f]{64}", settings.backbone.revision)
    waveform = music(seconds * rate / 16_000)
    (song,) = run(FeatureExtractor(settings), waveform)

    heard = normalise_loudness(waveform[None], torch.tensor([len(waveform)]))[0].numpy()
    inputs = AutoFeatureExtractor.from_pretrained(name)(heard, sampling_rate=rate, return_tensors="pt")
    model = AutoModel.from_pretrained(name, dtype=torch.float32)
    encoder = model.encoder if "whisper" in model.config.model_type else getattr(model, "audio_model", model)
    states = encoder(**inputs, output_hidden_states=True).hidden_states
    for layer in options["layers"]:
        frames = states[layer][0].flatten(1).T if states[layer].ndim == 4 else states[layer][0]
        expected = torch.cat([frames.mean(0), frames.std(0, correction=0)])
        torch.testing.assert_close(song[f"backbone_{layer}"][0], expected, rtol=1e-3, atol=1e-3)


@pytest.fixture
def hubert(tmp_path):
    return save_model("hubert", tmp_path / "hubert")


def test_a_song_does_not_depend_on_its_batch(hubert):
    extractor, rows = FeatureExtractor(settings_for(hubert, window_seconds=1)), [music(1.1), music(5, seed=1)]
    for row, song in zip(rows, run(extractor, *rows, padding=0.5), strict=True):
        assert_same(song, run(extractor, row)[0])


def test_our_features_beside_a_backbone_of_another_rate_are_those_at_our_own(hubert):
    waveform = music(9)
    (alone,) = run(FeatureExtractor(FeatureSettings(("texture",))), waveform)
    (beside,) = run(FeatureExtractor(settings_for(hubert, ("texture",))), functional.resample(waveform, 2, 3, 64))
    assert_same(
        {name: beside[name] for name in alone if "texture" in name},
        {n: v for n, v in alone.items() if "texture" in n},
        0.05,
    )


def test_only_the_top_layers_that_are_read_learn(hubert):
    encoder = HuggingFaceEncoder(settings_for(hubert, layers=(2,)).backbone)
    encoder.tune_top(1)
    assert {name.split(".")[3] for name, weight in encoder.named_parameters() if weight.requires_grad} == {"1"}


def test_a_folder_that_changed_after_it_was_pinned_is_refused(hubert, tmp_path):
    settings = settings_for(hubert)
    save_model("hubert", tmp_path / "hubert")
    with pytest.raises(CollannotError, match="have changed"):
        FeatureExtractor(settings)


def test_a_backbones_own_code_runs_only_when_trusted_and_no_file_keeps_the_trust(hubert, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    add_own_code(tmp_path / "hubert", witness := tmp_path / "ran")
    trusted = settings_for(hubert, sample_rate=24_000, window_seconds=1).trusting()
    with pytest.raises(UntrustedCodeError):
        FeatureExtractor(build(FeatureSettings, asdict(trusted), "stored"))
    assert not witness.exists()
    assert "backbone_3" in run(FeatureExtractor(trusted), music(1))[0]
    assert witness.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"layers": (4,)}, "has the layers 0 to 3"), ({"sample_rate": 16_000}, "listens at 24000 Hz")],
)
def test_settings_that_the_model_cannot_meet_are_named(hubert, options, message):
    with pytest.raises(CollannotError, match=message):
        FeatureExtractor(settings_for(hubert, **options))


def test_a_failed_download_names_its_first_cause(monkeypatch):
    def download(*arguments, **options):
        raise OSError("Check your connection") from ConnectionError("certificate verify failed")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(CollannotError, match=r"someone/model.*certificate verify failed"):
        settings_for("someone/model")
