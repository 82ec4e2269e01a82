import tracemalloc

import numpy as np
import pytest

from collannot_torch.audio.files import Stretch
from collannot_torch.audio.recording import Recording, read_waveform
from collannot_torch.errors import AudioError
from tests.audio.sounds import tune, write


def silence(seconds):
    return np.zeros(round(seconds * 16_000), np.float32)


def noise(seconds):
    """No sample is near zero, so none is trimmed."""
    return np.random.default_rng(0).choice(np.float32([-0.3, -0.1, 0.1, 0.3]), round(seconds * 16_000))


def sections(tmp_path, *parts, seconds=10):
    return list(Recording(write(tmp_path / "a.wav", np.concatenate(parts)), seconds))


@pytest.mark.parametrize(
    ("seconds", "lengths"),
    [(0.5, [0.5]), (15, [15]), (16, [10, 6]), (25, [10, 15]), (26, [10, 10, 6]), (74, [10] * 6 + [14])],
)
def test_sections_cover_the_sound_and_the_last_is_half_to_one_and_a_half(tmp_path, seconds, lengths):
    excerpts = sections(tmp_path, noise(seconds))
    assert [len(excerpt.waveform) / 16_000 for excerpt in excerpts] == lengths
    assert [excerpt.start for excerpt in excerpts] == [10 * index for index in range(len(lengths))]
    assert np.array_equal(np.concatenate([excerpt.waveform for excerpt in excerpts]), noise(seconds))


@pytest.mark.parametrize(("before", "after"), [(0.3, 0), (0, 7.7), (41.3, 40)])
@pytest.mark.parametrize("dither", [0, 3e-5])
def test_silence_around_a_song_changes_only_its_times(tmp_path, before, after, dither):
    plain = sections(tmp_path, noise(44))
    padded = sections(tmp_path, dither * np.sign(noise(before)), noise(44), dither * np.sign(noise(after)))
    for one, other in zip(plain, padded, strict=True):
        assert np.array_equal(one.waveform, other.waveform)
        assert other.start == pytest.approx(one.start + before)


def test_a_fade_is_cut_at_the_same_place_at_any_level(tmp_path):
    song = tune(6) * np.hanning(6 * 16_000) ** 2
    [loud], [quiet] = sections(tmp_path, song), sections(tmp_path, song / 16)
    assert loud.start == quiet.start > 0
    assert np.array_equal(loud.waveform / 16, quiet.waveform)


def test_a_long_pause_is_left_out_and_a_short_one_kept(tmp_path):
    recording = Recording(
        write(tmp_path / "a.wav", np.concatenate([noise(3), silence(4), noise(3), silence(60), noise(5)])), 30
    )
    assert [(excerpt.start, len(excerpt.waveform) / 16_000) for excerpt in recording] == [(0, 10), (70, 5)]
    assert recording.duration == 75


def test_a_section_that_falls_within_a_short_pause_is_dropped(tmp_path):
    assert [excerpt.start for excerpt in sections(tmp_path, noise(2), silence(4), noise(2), seconds=2)] == [0, 6]


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (silence(3), "silent"),
        (silence(3) + 0.2, "silent"),
        (noise(0.02), "too short"),
        (np.concatenate([silence(2), noise(0.1), silence(2)]), "too short"),
    ],
)
def test_a_file_without_enough_sound_is_refused(tmp_path, sound, cause):
    with pytest.raises(AudioError, match=cause):
        sections(tmp_path, sound)


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(seconds):
        path = write(tmp_path / "a.aiff", np.concatenate([noise(seconds), silence(seconds)]))
        tracemalloc.start()
        assert sum(1 for _ in Recording(path, 10)) == seconds / 10
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(400) < 1.1 * peak(80)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_a_long_song_may_be_heard_in_sections_spread_over_it(tmp_path, name):
    recording = Recording(write(tmp_path / name, noise(60)), 4, listen_seconds=12)
    assert [(round(start), len(waveform)) for start, waveform in recording] == [(at, 64_000) for at in (8, 28, 48)]
    assert recording.partial
    assert recording.duration == pytest.approx(60, abs=0.1)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.flac", "a.opus"])
def test_spread_sections_are_those_stretches_as_they_are_read_one_by_one(tmp_path, name):
    path = write(tmp_path / name, tune(60))
    sections = list(Recording(path, 4, listen_seconds=12))
    assert len(sections) == 3
    for start, waveform in sections:
        assert waveform == pytest.approx(read_waveform(Stretch(path, start), 4), abs=1e-3)


@pytest.mark.parametrize("sound", [noise(15), np.concatenate([noise(4), silence(56)])], ids=["short", "gaps"])
def test_a_song_that_is_hardly_longer_or_has_gaps_is_heard_whole(tmp_path, sound):
    recording = Recording(write(tmp_path / "a.wav", sound), 4, listen_seconds=12)
    assert np.array_equal(np.concatenate([excerpt.waveform for excerpt in recording]), sound[sound != 0])
    assert not recording.partial
