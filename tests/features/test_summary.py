import numpy as np
import pytest
import torch

from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import BackboneSettings, FeatureSettings
from collannot_torch.features.summary import pack, summarise, unpack
from collannot_torch.features.versions import VERSIONS, check_versions, recipes


def test_a_summary_has_means_the_sections_tempi_and_no_beats_and_survives_packing():
    song = {"texture_a": torch.tensor([[1.0, 2], [3, 8]]), "bpm": torch.tensor([[60.0], [120]])}
    summary = unpack(pack(summarise(song | {"beat_times": torch.ones(9, 1), "backbone_0": torch.tensor([[0.5, 1e6]])})))
    expected = {"texture_a": [[2, 5]], "bpm": [[60], [120]], "backbone_0": [[0.5, np.finfo("f2").max]]}
    assert {name: values.tolist() for name, values in summary.items()} == expected


@pytest.mark.parametrize(("name", "dims"), [("tonality", 26), ("fingerprint", 6), ("backbone_0", 4608)])
def test_a_day_of_sound_takes_under_10_kb_for_any_set(name, dims):
    assert len(pack(summarise({name: torch.rand(2880, dims)}))) < 10_000


def test_a_long_song_keeps_sections_from_all_over_it():
    kept = summarise({"bpm": torch.arange(4096.0)[:, None]})["bpm"][:, 0]
    assert np.array_equal(kept, np.arange(2, 4096, 4))


def test_a_model_of_another_version_is_refused_only_for_the_sets_that_it_reads(monkeypatch):
    monkeypatch.setitem(VERSIONS, "texture", 2)
    check_versions({}, FeatureSettings(("duan",)), "a model")
    check_versions({"texture": 2}, FeatureSettings(("texture",)), "a model")
    for stated, message in [({}, "version 1 of the texture"), ({"texture": 3}, "upgrade collannot")]:
        with pytest.raises(CollannotError, match=message):
            check_versions(stated, FeatureSettings(("texture",)), "a model")


def test_a_set_is_shared_between_settings_unless_its_own_inputs_differ():
    plain = recipes(FeatureSettings(("texture",), 30))
    first, other = (
        recipes(FeatureSettings(("key", "texture"), 30, 90, BackboneSettings("a", revision))) for revision in "12"
    )
    assert first["texture"] == other["texture"] == plain["texture"]
    assert first["backbone"] != other["backbone"]
    assert (
        recipes(FeatureSettings(("texture",), 30, backbone=BackboneSettings(sample_rate=24_000)))
        .items()
        .isdisjoint(plain.items())
    )
