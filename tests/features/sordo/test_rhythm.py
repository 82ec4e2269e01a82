import pytest
import torch

from collannot_torch.features.settings import SAMPLE_RATE
from tests.features.sordo.signals import describe, noise, sines


def clicks(sound, per_minute):
    since = torch.arange(len(sound)) / SAMPLE_RATE % (60 / per_minute)
    return sound * (-60 * since).exp()


@pytest.mark.parametrize("bpm", [90, 132])
def test_a_click_track_has_its_tempo_and_one_onset_per_beat(bpm):
    track = describe(clicks(noise(12), bpm))
    assert 2 ** track["bpm"] == pytest.approx(bpm, rel=0.01)
    assert track["beat_interval.mean"] == pytest.approx(60 / bpm, rel=0.01)
    assert track["beat_interval.dmean"] < 0.03
    assert track["onset_rate"] == pytest.approx(bpm / 60, rel=0.1)


def test_beats_are_louder_than_the_rest_and_have_the_band_of_their_sound():
    track = describe(clicks(sines(600, seconds=12), 120))
    assert track["beat_loudness.mean"] > 0.5
    assert track["beat_onset.mean"] > track["onset_strength.mean"] + 1
    assert 10 ** track["beat_band_400.mean"] > 0.9


def test_a_held_tone_has_no_onsets():
    assert describe(sines(440, seconds=10))["onset_rate"] < 0.25
