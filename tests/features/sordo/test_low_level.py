import math

import pytest
import torch

from tests.features.sordo.signals import chord, describe, noise, sines


def kilohertz(descriptors, name):
    return 2 ** descriptors[f"{name}.mean"]


def test_a_sine_has_its_frequency_as_centroid_rolloff_and_half_its_crossing_rate():
    sine = describe(sines(3000))
    assert kilohertz(sine, "centroid") == pytest.approx(3, rel=0.02)
    assert kilohertz(sine, "rolloff") == pytest.approx(3, rel=0.01)
    assert 2 ** sine["zero_crossing_rate.mean"] - 100 == pytest.approx(6000, rel=0.01)


def test_a_sine_puts_all_its_power_in_one_bark_band():
    sine = describe(sines(2150))
    assert sine["loudness.mean"] == pytest.approx(0, abs=0.01)
    assert sine["bark_2000.mean"] == pytest.approx(0, abs=0.01)
    assert max(sine["bark_1720.mean"], sine["bark_2320.mean"]) < -4
    assert 10 ** sine["hfc.mean"] == pytest.approx(2.15, rel=0.02)
    assert sine["flux.mean"] < 0.01


def test_white_noise_has_the_moments_of_a_uniform_distribution_up_to_7_khz():
    white = describe(noise())
    assert kilohertz(white, "centroid") == pytest.approx(3.5, rel=0.01)
    assert kilohertz(white, "spread") == pytest.approx(7 / math.sqrt(12), rel=0.01)
    assert white["skewness.mean"] == pytest.approx(0, abs=0.02)
    assert math.exp(white["kurtosis.mean"]) == pytest.approx(1.8, rel=0.02)
    assert kilohertz(white, "rolloff") == pytest.approx(0.85 * 7, rel=0.01)
    assert white["decrease.mean"] == pytest.approx(0, abs=0.02)


def test_white_noise_has_the_statistics_of_rayleigh_magnitudes():
    white, euler = describe(noise()), 0.5772
    assert white["flatness.mean"] == pytest.approx(-euler, abs=0.02)
    assert white["contrast_3200.mean"] == pytest.approx(math.log(4 / math.pi), abs=0.01)
    assert white["entropy.mean"] == pytest.approx(math.log(7000 * 0.046) - (1 - euler), abs=0.02)
    assert white["flux.mean"] == pytest.approx(1 - math.pi / 4, abs=0.02)
    assert white["pitch_confidence.mean"] < 0.35


def test_dull_noise_has_a_falling_spectrum():
    white, dull = describe(noise()), describe(torch.nn.functional.avg_pool1d(noise()[None], 2, 1)[0])
    assert dull["decrease.mean"] > 0.3
    assert dull["mfcc_1.mean"] > white["mfcc_1.mean"] + 1


@pytest.mark.parametrize("note", [40, 50.5, 69, 81, 93])
def test_pitch_is_the_fundamental(note):
    tone = describe(chord([note]))
    assert 69 + 12 * math.log2(kilohertz(tone, "pitch") / 0.44) == pytest.approx(note, abs=0.2)
    assert tone["pitch_confidence.mean"] > 0.9


def test_pitch_is_found_without_its_fundamental():
    assert kilohertz(describe(sines(400, 600, 800)), "pitch") == pytest.approx(0.2, rel=0.01)


def test_dissonance_falls_from_a_semitone_to_a_third_to_an_octave():
    semitone, third, octave = (describe(sines(1500, 1500 * 2 ** (step / 12)))["dissonance.mean"] for step in (1, 3, 12))
    assert semitone > third + 1 > octave + 1


def test_complexity_counts_equal_partials():
    assert math.expm1(describe(sines(300, 800, 1400, 2100, 3000))["complexity.mean"]) == pytest.approx(5, abs=0.2)


def test_silence_rate_is_the_share_of_frames_under_each_level():
    parts = describe(torch.cat([noise(2), noise(1) * 10 ** (-18 / 20), torch.zeros(16_000)]))
    rates = [parts[f"silence_{decibels}db.mean"] for decibels in (10, 20, 30)]
    assert rates == pytest.approx([0.5, 0.25, 0.25], abs=0.02)
