import json
from dataclasses import asdict

import pytest

from collannot_torch import CollannotError
from collannot_torch.config import Config, GmmSettings, build, load_config
from collannot_torch.io.files import config_folder


@pytest.mark.parametrize("name", sorted(path.stem for path in config_folder().glob("*.yaml")))
def test_a_bundled_config_loads_and_survives_json(name):
    config = load_config(name)
    assert config.name == name
    assert build(Config, json.loads(json.dumps(asdict(config))), "stored") == config


def test_a_file_needs_only_features_and_a_model_and_overrides_win(tmp_path):
    (tmp_path / "mine.yaml").write_text("features: {sets: duan}\nmodel: gmm\ngmm: {components: 4, alpha: 2}\n")
    overrides = ["gmm.components=16", "crf.learning_rate=1e-3", "collective=false", "streams=[a, b]"]
    config = load_config(tmp_path / "mine.yaml", overrides)
    assert (config.name, config.features.sets, config.streams) == ("mine", ("duan",), ("a", "b"))
    assert config.gmm == GmmSettings(components=16, alpha=2.0)
    assert (config.crf.learning_rate, config.collective) == (0.001, False)


def test_a_name_alone_stands_for_a_backbone():
    short, long = (
        load_config("fast", [f"features.{key}=openai/whisper-base"]) for key in ("backbone", "backbone.name")
    )
    assert short == long and short.features.backbone.name == "openai/whisper-base"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gmm.components", "write KEY=VALUE"),
        ("gmm.component=3", "gmm has no setting 'component'; it has variance, components"),
        ("gmm.components=0", ">= 1 - at `gmm.components`"),
        ("gmm.components=2.5", "Expected `int`, got `float`"),
        ("gmm.components=true", "Expected `int`, got `bool`"),
        ("gmm.alpha=.nan", ">= 0.0 - at `gmm.alpha`"),
        ("gmm.alpha=much", "Expected `float`, got `str`"),
        ("collective=2", "Expected `bool`"),
        ("gmm=3", "Expected `object`, got `int` - at `gmm`"),
        ("model=tree", "model must be one of crf, .*gmm"),
        ("model.depth=3", "model has no settings inside it"),
        ("features.sets=[duan, mert]", "sets must be one of duan"),
        ("features.sets=[]", "names no set of features"),
        ("streams=[a", "not valid YAML"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(CollannotError, match=message):
        load_config("duan-gmm", [override])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "neither a file nor one of: default, "),
        (b"", "a config is a YAML mapping"),
        (b"model: gmm", "missing required field `features`"),
        (b"model: \xff", "not valid YAML"),
        pytest.param(b"[" * 1000, "nested too deeply", id="deep"),
        pytest.param(b"#" * 200_000, "too large for a config", id="huge"),
        (b"model: !!python/name:print", "not valid YAML"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(CollannotError, match=f"mine.*{message}"):
        load_config(tmp_path / "mine.yaml")
