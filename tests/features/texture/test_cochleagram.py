import librosa
import numpy as np
import pytest

from collannot_torch.features.texture.cochleagram import Cochleagram, level_moments
from tests.features.texture.signals import analyse, hits, noise, tone


@pytest.mark.parametrize("semitones", [0, 24, 48])
def test_a_sine_is_loudest_in_its_mel_band(semitones):
    centres = librosa.mel_frequencies(66, fmin=50, fmax=7400, htk=True)[1:-1]
    levels = analyse(Cochleagram(), tone(semitones, harmonics=1)).mean()
    assert levels.argmax() == np.abs(centres - 220 * 2 ** (semitones / 12)).argmin()


def test_bursts_have_wider_and_more_skewed_levels_than_steady_noise():
    steady, bursts = (level_moments(analyse(Cochleagram(), sound)) for sound in (noise(), hits(0, period=0.5)))
    assert (bursts[0, 32:] > steady[0, 32:] + 0.5).all()
