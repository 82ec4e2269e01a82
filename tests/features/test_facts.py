import mir_eval
import pytest
import torch

from collannot_torch.features.facts import (
    KEYS,
    fold_beats,
    fold_bpm,
    minor_probability,
    song_beats,
    song_facts,
    tempo_probabilities,
)
from collannot_torch.features.streams import collate


def tempo(bpm, pulse=1.0, levels=(0.05, 0.9, 0.05)):
    return [30.0, pulse, bpm, *levels]


def tonality(chances, tonal=1.0):
    return [30.0, tonal, *torch.tensor([chances.get(key, 1e-6) for key in KEYS]).log().tolist()]


def batch(name, *songs):
    return collate([{name: torch.tensor(sections, dtype=torch.float32)} for sections in songs])


def test_the_papers_tempo_is_the_median_section_and_never_between_a_tempo_and_its_double():
    bpm, key = song_facts(batch("bpm", [[60], [121], [120], [122], [180]], [[70], [140]]))
    assert (bpm.tolist(), key.tolist()) == ([121, 70], [-1, -1])


def test_the_papers_key_follows_the_sum_over_sections():
    scores = torch.zeros(3, 24)
    scores[0, 0], scores[1, 21], scores[2, 21] = 3, 2, 2
    bpm, key = song_facts(batch("key_scores", scores.tolist(), [[0] * 24]))
    assert (bpm.tolist(), key.tolist()) == ([0, 0], [KEYS.index("A minor"), -1])


def test_sure_sections_settle_the_octave_for_unsure_ones():
    unsure = tempo(87, levels=(0, 0.55, 0.45))
    assert song_facts(batch("tempo", [unsure, unsure, tempo(174)], [unsure]))[0].tolist() == [174, 87]


def test_a_song_has_a_tempo_only_if_enough_of_it_has_a_pulse():
    still = tempo(60, pulse=0.1)
    songs = [still], [still] * 2 + [tempo(128)], [still] * 9 + [tempo(128)]
    assert song_facts(batch("tempo", *songs))[0].tolist() == [0, 128, 0]


def test_sections_without_tonal_content_have_no_say_in_the_key():
    drums, tune = tonality({"C major": 1.0}, tonal=0.2), tonality({"E minor": 0.6, "G major": 0.4})
    assert song_facts(batch("tonality", [drums, drums, tune], [drums]))[1].tolist() == [KEYS.index("E minor"), -1]


def test_the_probability_of_minor_never_contradicts_the_key():
    clear, split = {"E minor": 0.7, "G major": 0.3}, {"C major": 0.4, "A minor": 0.3, "E minor": 0.3}
    minor = minor_probability(batch("tonality", [tonality(clear)], [tonality(split)]))
    assert minor.tolist() == pytest.approx([0.7, 0.5], abs=1e-3)


def test_ranges_of_tempo_get_the_probability_of_the_octaves_in_them():
    streams = batch("tempo", [tempo(110, levels=(0.2, 0.6, 0.05))], [tempo(130, levels=(0, 1, 0))] * 2)
    expected = torch.tensor([[0.25, 0.65, 0.1], [0, 0.5, 0.5]])
    torch.testing.assert_close(tempo_probabilities(streams, (90, 130)), expected, atol=1e-3, rtol=0)


def test_the_beats_of_sections_are_brought_to_the_songs_octave():
    sections = [tempo(60), tempo(99, pulse=0), tempo(240), tempo(90)]
    times = [0, 1, 5, 9.75, 10, 10.25, 10.5, 20, 20.625]
    song = {"tempo": torch.tensor(sections), "beat_times": torch.tensor(times)[:, None]}
    song["beat_counts"] = torch.tensor([[2.0, 0], [1, 0], [4, 1], [2, 0]])
    assert song_beats(song, 120) == [0, 0.5, 1, 10, 10.5, 20, 20.625]
    assert song_beats(song, 0) == []


@pytest.mark.parametrize(
    ("bpm", "bpm_range", "folded"),
    [(87, (100, 200), 174), (174, (70, 120), 87), (90, (40, 200), 90), (44, (160, 180), 176), (140, (160, 180), 140)],
)
def test_a_range_changes_only_the_octave(bpm, bpm_range, folded):
    assert fold_bpm(bpm, bpm_range) == folded


def test_beats_follow_the_folded_tempo():
    assert fold_beats([0, 1, 2, 9], 60, (100, 200)) == [0, 0.5, 1, 1.5, 2, 9]
    assert fold_beats([0, 0.25, 0.5, 0.75], 240, (100, 200)) == [0, 0.5]


def test_keys_rise_by_semitones_from_c_major_to_b_minor():
    expected = [(tonic, mode) for mode in ("major", "minor") for tonic in range(12)]
    assert [mir_eval.key.split_key_string(key) for key in KEYS] == expected
