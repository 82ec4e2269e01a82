import numpy as np
import pytest
import torch

from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.facts import KEYS, song_beats, song_facts
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from collannot_torch.features.streams import Steps, collate
from collannot_torch.features.tonality import KeyNetwork
from tests.features import checks

TIME = torch.arange(12 * SAMPLE_RATE) / SAMPLE_RATE


@pytest.fixture(scope="module")
def extractor():
    return FeatureExtractor(FeatureSettings(("pulse", "tonality")))


def heard(extractor, waveform):
    """The BPM or 0, the key or None, and the beats."""
    (song,) = checks.run(extractor, waveform)
    bpm, key = (fact.item() for fact in song_facts(collate([song])))
    return bpm, KEYS[key] if key >= 0 else None, np.array(song_beats(song, bpm))


def noise(seed=0):
    return torch.randn(len(TIME), generator=torch.Generator().manual_seed(seed))


def drums(bpm, kicks):
    """A kick on the given sixteenths, a snare on beats 2 and 4, and a hi-hat on every eighth."""

    def since(sixteenths):
        return torch.stack([(TIME - step * 15 / bpm) % (240 / bpm) for step in sixteenths]).amin(0)

    kick = torch.sin(2 * torch.pi * 60 * since(kicks)) * (-20 * since(kicks)).exp()
    hat = noise(1).diff(prepend=torch.zeros(1)) * (-80 * since(range(0, 16, 2))).exp()
    return kick + 0.4 * noise() * (-25 * since((4, 12))).exp() + 0.1 * hat


def chords(tonic, *progression):
    """Each chord, given in semitones above the tonic, for an equal share of the time."""
    time = TIME[: len(TIME) // len(progression)]
    pitches = ([130.81 * 2 ** ((tonic + note) / 12) for note in chord] for chord in progression)
    return torch.cat([sum(torch.sin(2 * torch.pi * f * k * time) / k for f in fs for k in (1, 2, 3)) for fs in pitches])


@pytest.mark.parametrize(
    "check",
    [
        checks.batch_and_padding_do_not_matter,
        checks.level_and_offset_do_not_matter,
        checks.runs_on_the_device_of_its_input_without_synchronising,
    ],
)
def test_pulse_and_tonality_are_sound_transforms(extractor, check):
    check(extractor)


def test_pulse_and_tonality_are_the_same_on_a_gpu(extractor, gpu):
    checks.gpu_equals_cpu(extractor, gpu)


@pytest.mark.parametrize(
    ("bpm", "kicks"), [(174, (0, 10)), (170, (0, 4, 8, 12)), (127.5, (0, 4, 8, 12)), (87, (0, 7, 10))]
)
def test_a_drum_loop_has_its_exact_tempo_and_beats_but_no_key(extractor, bpm, kicks):
    found, key, beats = heard(extractor, drums(bpm, kicks))
    assert found == pytest.approx(bpm, abs=0.15)
    # The first beat falls on the first sample, before which there is nothing to rise from.
    expected = np.arange(60 / bpm, 11.9, 60 / bpm)
    assert beats[(beats > 0.1) & (beats < 11.9)] == pytest.approx(expected, abs=0.03)
    assert key is None


def test_a_held_chord_has_a_key_but_no_tempo_and_no_beats(extractor):
    bpm, key, beats = heard(extractor, chords(9, (-12, 0, 4, 7)))
    assert (bpm, key, len(beats)) == (0, "A major", 0)


@pytest.mark.parametrize("waveform", [noise(), torch.zeros(SAMPLE_RATE // 2)], ids=["noise", "silence"])
def test_noise_and_silence_have_neither_tempo_nor_key(extractor, waveform):
    assert heard(extractor, waveform)[:2] == (0, None)


@pytest.mark.parametrize(("tonic", "third", "key"), [(0, 4, "C major"), (6, 3, "F# minor"), (10, 4, "Bb major")])
def test_a_cadence_is_in_its_key(extractor, tonic, third, key):
    home = (-12, 0, third, 7)
    assert heard(extractor, chords(tonic, home, (-7, 0, 5, 5 + third), (-5, 2, 7, 11), home))[1] == key


def test_turning_the_pitch_classes_turns_the_keys():
    network, notes, lengths = KeyNetwork(), torch.rand(1, 81, 6, 12), torch.tensor([81])
    (keys, tonal), (turned, same) = (network(Steps(x.flatten(2), lengths)) for x in (notes, notes.roll(5, 3)))
    torch.testing.assert_close((turned.view(2, 12), same), (keys.view(2, 12).roll(5, 1), tonal))
