import pytest
import torch

from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.partials import LEAPS, FineStructure, Melody, partial_changes, partial_motion
from tests.features.texture.signals import TIME, analyse, noise, tone


def peaks(sound):
    structure, frames = analyse(FineStructure(), sound + 0.05 * noise())
    return Steps(structure.relu(), frames)


def test_vibrato_glides_and_tremolo_does_not():
    wobble = torch.sin(2 * torch.pi * 5 * TIME)
    sung, pulsed = (partial_motion(peaks(sound)).mean()[0] for sound in (tone(0.3 * wobble), tone(0) * (2 + wobble)))
    assert (sung[12:14] > 0.6).all()
    assert (pulsed[12:14] < 0.3).all()


def test_plucked_notes_rise_faster_than_they_fall_and_reversed_ones_do_not():
    plucked = tone(0) * (-10 * (TIME % 0.5)).exp()
    forwards, backwards = (partial_changes(peaks(sound))[1][0, 2, 1:3] for sound in (plucked, plucked.flip(0)))
    assert (forwards > 1).all()
    assert (backwards < -1).all()


@pytest.mark.parametrize("semitones", [2, 5, 7])
def test_a_trill_leaps_by_its_interval(semitones):
    _, leaps = Melody()(analyse(FineStructure(), tone(semitones * ((TIME / 0.32).floor() % 2))))
    assert LEAPS[leaps[0, 2].argmax()] == 3 * semitones


def test_an_octave_up_is_four_registers_up():
    low, high = (Melody()(analyse(FineStructure(), tone(pitch)))[0][0, 0].argmax() for pitch in (-5, 7))
    assert high - low == 4
