import mir_eval
import torch

from collannot_torch.features.facts import KEYS, key_name, song_bpm


def test_tempo_of_a_song_is_that_of_most_sections():
    assert song_bpm(torch.tensor([[60.0], [121.0], [120.0], [122.0], [180.0]])) == 121


def test_tempo_is_never_between_a_tempo_and_its_double():
    assert song_bpm(torch.tensor([[70.0], [140.0]])) in (70, 140)


def test_key_follows_the_sum_over_sections():
    scores = torch.zeros(3, 24)
    scores[0, 0], scores[1, 21], scores[2, 21] = 3, 2, 2
    assert key_name(scores) == "A minor"


def test_keys_rise_by_semitones_from_c_major_to_b_minor():
    expected = [(tonic, mode) for mode in ("major", "minor") for tonic in range(12)]
    assert [mir_eval.key.split_key_string(key) for key in KEYS] == expected
