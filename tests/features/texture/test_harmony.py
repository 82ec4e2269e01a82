import pytest
import torch

from collannot_torch.features.texture.harmony import (
    CHORDS,
    Notes,
    Tonality,
    interval_content,
    pitch_classes,
    tonal_qualities,
)
from tests.features.texture.signals import analyse, chord


def chroma_of(*semitones):
    return pitch_classes(analyse(Notes(), chord(*semitones)), slice(None))


@pytest.mark.parametrize("tuning", [-0.35, 0, 0.35])
def test_notes_are_found_in_any_tuning(tuning):
    strengths = analyse(Notes(), chord(12 + tuning, 19 + tuning)).mean()[0]
    assert (strengths > 0.2 * strengths.max()).nonzero()[:, 0].tolist() == [36, 43]


@pytest.mark.parametrize("semitones", [3, 7, 16])
def test_two_notes_give_their_interval(semitones):
    assert interval_content(analyse(Notes(), chord(12, 12 + semitones)))[0, :24].argmax() + 1 == semitones


@pytest.mark.parametrize(
    ("kind", "semitones"), [("major", (15, 19, 22)), ("minor", (17, 20, 24)), ("dominant seventh", (12, 16, 19, 22))]
)
def test_a_chord_wins_its_kind(kind, semitones):
    chroma = chroma_of(*semitones)
    kinds, _ = Tonality()(chroma, chroma)
    assert list(CHORDS)[kinds[0, 1].argmax()] == kind


@pytest.mark.parametrize("root", [12, 17])
def test_degrees_count_from_the_tonic(root):
    chroma = chroma_of(root, root + 3, root + 7)
    _, degrees = Tonality()(chroma, chroma)
    assert (degrees[0, :12] > 0.3).nonzero()[:, 0].tolist() == [0, 3, 7]
    assert degrees[0, -1] < 0


def test_transposing_changes_no_value():
    chroma = chroma_of(12, 14, 19)
    moved = chroma._replace(values=chroma.values.roll(5, -1))
    torch.testing.assert_close(tonal_qualities(moved), tonal_qualities(chroma), atol=1e-3, rtol=0)
    torch.testing.assert_close(Tonality()(moved, moved), Tonality()(chroma, chroma), atol=1e-3, rtol=0)
