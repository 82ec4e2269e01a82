import pytest
import torch

from collannot_torch.features.beats import BeatTracker
from collannot_torch.features.loudness import normalise_loudness
from collannot_torch.features.rhythm import COLUMNS, rhythm
from collannot_torch.features.settings import SAMPLE_RATE
from tests.features.checks import music


def rhythm_at(second, waveform):
    lengths = torch.tensor([len(waveform)])
    pulse = BeatTracker()(normalise_loudness(waveform[None], lengths), lengths)
    nearest = (pulse.times.values[0, :, 0] - second).abs().argmin()
    return dict(zip(COLUMNS, rhythm(pulse)[0, nearest].tolist(), strict=True))


def hits(seconds, per_second):
    """Short bursts of noise."""
    since = (torch.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE + 0.2) % (1 / per_second)
    return torch.randn(len(since)) * (-100 * since).exp()


@pytest.mark.parametrize("second", [0, 12, 24])
def test_rates_count_the_hits_also_where_the_window_is_cut_off(second):
    values = rhythm_at(second, hits(24, 2))
    assert values["tempo"] == pytest.approx(120, abs=0.5)
    assert values["onset_frequency"] == pytest.approx(2, abs=0.1)
    assert values["drum_frequency"] == pytest.approx(2, abs=0.1)


def test_a_window_reaches_ten_seconds_each_way():
    waveform = torch.cat([hits(20, 2), hits(20, 4)])
    rates = [rhythm_at(second, waveform)["drum_frequency"] for second in (10, 20, 30)]
    assert rates == pytest.approx([2, 3, 4], abs=0.1)


def test_tempo_is_that_of_the_window():
    waveform = torch.cat([music(22, 120), music(22, 130)])
    assert [rhythm_at(second, waveform)["tempo"] for second in (10, 34)] == pytest.approx([120, 130], abs=0.5)


def test_steady_hits_are_more_regular_than_scattered_ones():
    steady = hits(20, 2)
    scattered = torch.cat([hit[: torch.randint(2000, 8000, ())] for hit in steady.roll(3200).split(8000)])
    regular, irregular = rhythm_at(6, steady), rhythm_at(6, scattered)
    assert regular["regularity"] > 0.8
    assert irregular["regularity"] < 0.4
    assert regular["rhythm_contrast"] > irregular["rhythm_contrast"]


def test_soft_notes_are_not_drums():
    time = torch.arange(10 * SAMPLE_RATE, dtype=torch.float64) / SAMPLE_RATE
    notes = torch.sin(2 * torch.pi * 700 * time) * torch.sin(2 * torch.pi * time) ** 2
    soft, drums = rhythm_at(5, notes.float()), rhythm_at(5, hits(10, 2))
    assert soft["drum_frequency"] < 0.1
    assert soft["drum_confidence"] < 0.1 < 0.7 < drums["drum_confidence"]
    assert soft["drum_amplitude"] < drums["drum_amplitude"]
    assert soft["rhythm_strength"] < drums["rhythm_strength"]
