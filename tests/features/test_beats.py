import numpy as np
import pytest
import torch

from collannot_torch.features.beats import CELLS, LONGEST, SHORTEST, BeatTracker, backtrack, best_chains
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from tests.features.checks import music, run


def track(waveform):
    (song,) = run(FeatureExtractor(FeatureSettings(sets=())), waveform)
    return song["bpm"].item(), song["beat_times"][:, 0].double().numpy()


def distances(times, others):
    return np.abs(times[:, None] - others).min(1)


@pytest.mark.parametrize("bpm", [60, 77.7, 100, 120, 143.3, 174])
def test_a_steady_pulse_gives_its_tempo_and_each_of_its_beats(bpm):
    found, times = track(music(20, bpm))
    truth = np.arange(0.25, 19.9, 60 / bpm)
    assert found == pytest.approx(bpm, abs=0.15)
    assert distances(truth, times).max() < 0.03
    assert distances(times[(times > 0.2) & (times < 19.9)], truth).max() < 0.03


def test_beats_follow_a_tempo_that_changes():
    _, times = track(torch.cat([music(10, 120), music(10, 132)]))
    truth = np.concatenate([np.arange(0.25, 10, 60 / 120), np.arange(10.25, 19.9, 60 / 132)])
    assert distances(truth, times).max() < 0.04


def test_beats_hold_through_a_passage_30_db_quieter():
    _, times = track(torch.cat([music(10, 120), music(20, 126) / 30]))
    assert distances(np.arange(10.25, 29.9, 60 / 126)[8:], times).max() < 0.04


def test_silence_before_and_after_the_music_has_no_beats():
    silence = torch.zeros(3 * SAMPLE_RATE)
    _, times = track(torch.cat([silence, music(6), silence]))
    np.testing.assert_allclose(times, np.arange(3.25, 9, 0.5), atol=0.03)


@pytest.mark.parametrize("seconds", [0.5, 12])
def test_beats_in_noise_rise_and_lie_inside_it(seconds):
    _, times = track(torch.randn(int(seconds * SAMPLE_RATE)))
    assert (np.diff(times) > 0.2).all()
    assert 0 <= times[0] <= times[-1] <= seconds


def test_the_blocked_recursion_finds_the_chain_of_a_plain_one():
    gains, costs = torch.randn(20 * SHORTEST), BeatTracker().costs
    score, chain = {}, {}
    for cell, gain in enumerate(gains.tolist()):
        options = zip(range(cell - LONGEST, cell), costs.tolist(), strict=False)
        best, before = max((score.get(earlier, 0) - cost, earlier) for earlier, cost in options)
        score[cell], chain[cell] = best + gain, [*chain.get(before, []), cell]
    last = len(gains) - 7
    expected = chain[max(range(last - CELLS + 1, last + 1), key=score.get)]

    cells, counts = backtrack(*best_chains(gains[None], costs), torch.tensor([[0]]), torch.tensor([[last]]), most=20)
    assert cells[0, : counts[0]].tolist() == expected
