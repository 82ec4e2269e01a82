import pytest
import torch

from collannot_torch.features.facts import KEYS
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.tonal import PITCH_CLASSES
from tests.features.checks import run
from tests.features.sordo.signals import EXTRACTOR, chord, describe, noise

CADENCES = {
    "major": [(0, 16, 19, 24), (5, 17, 21, 24), (7, 14, 19, 23), (0, 16, 19, 24)],
    "minor": [(0, 15, 19, 24), (5, 17, 20, 24), (7, 14, 19, 23), (0, 15, 19, 24)],
}


def cadence(tonic, mode, seconds=1.0):
    """I–IV–V–I on a tonic in semitones from C."""
    return torch.cat([chord([36 + tonic + note for note in notes], seconds) for notes in CADENCES[mode]])


@pytest.mark.parametrize("cents", [-40, -15, 0, 30])
def test_a_detuned_chord_has_its_tuning_and_its_own_notes(cents):
    triad = describe(chord([note + cents / 100 for note in (57, 60, 64)]))
    assert triad["tuning_cents"] == pytest.approx(cents, abs=2)
    assert triad["tuning_strength"] > 0.9
    assert set(sorted(PITCH_CLASSES, key=lambda name: triad[f"hpcp_{name}.mean"])[-3:]) == {"A", "C", "E"}
    assert triad["minor_chord_tonic+0"] > 0.9
    assert triad["key_minor"] > 0.9


def test_every_key_is_found_from_its_cadence():
    songs = run(EXTRACTOR, *(cadence(tonic, mode) for mode in CADENCES for tonic in range(12)))
    assert tuple(KEYS[song["key_scores"].argmax()] for song in songs) == KEYS


def test_key_is_found_out_of_tune_and_in_noise():
    (song,) = run(EXTRACTOR, cadence(4.35, "minor") + 2 * noise())
    assert KEYS[song["key_scores"].argmax()] == "E minor"


def test_a_cadence_spends_its_time_on_the_first_fourth_and_fifth_degree():
    song = describe(cadence(2, "major", seconds=4))
    assert [song[f"major_chord_tonic+{step}"] ** 2 for step in (0, 5, 7)] == pytest.approx([0.5, 0.25, 0.25], abs=0.1)
    assert 3 <= 16 * song["chord_change_rate"] < 6  # A change may pass through a third chord.


def test_columns_that_count_from_the_tonic_survive_transposition():
    in_d, in_f = describe(cadence(2, "major")), describe(cadence(5, "major"))
    names = [name for name in in_d if "chord_tonic+" in name or ("hpcp_tonic+" in name and name.endswith(".mean"))]
    assert [in_f[name] for name in names] == pytest.approx([in_d[name] for name in names], abs=0.1)


def test_noise_has_no_tuning_and_a_weak_key():
    white = describe(noise(10))
    assert white["tuning_strength"] < 0.15
    assert white["key_strength"] < 1 < describe(cadence(0, "major"))["key_strength"]


def test_key_scores_grow_with_the_time_that_notes_sound():
    music, silence = cadence(0, "major"), torch.zeros(4 * SAMPLE_RATE)
    songs = run(EXTRACTOR, music, music.repeat(2), torch.cat([music, silence]), silence)
    once, twice, with_pause, nothing = (song["key_scores"][0].numpy() for song in songs)
    assert twice[0] == pytest.approx(2 * once[0], rel=0.1)
    assert with_pause[0] == pytest.approx(once[0], rel=0.25)
    assert not nothing.any()
