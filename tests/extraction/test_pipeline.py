import itertools
import shutil
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from collannot_torch.audio.files import Stretch
from collannot_torch.audio.recording import Recording
from collannot_torch.errors import CollannotError
from collannot_torch.extraction import analyser, extract, pipeline, song_of
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import separate
from tests.audio.sounds import tune, write

SETTINGS = FeatureSettings(("duan",), section_seconds=4)


@pytest.fixture
def song(tmp_path):
    return write(tmp_path / "song.wav", tune(9))


def run(*paths, settings=SETTINGS):
    return list(extract(paths, settings, device="cpu"))


def forbid_analysis(monkeypatch):
    def refuse(*arguments):
        raise CollannotError("the extractor was built")

    monkeypatch.setattr(analyser, "build_extractor", refuse)


def test_each_section_has_the_features_of_its_waveform(song):
    [result] = run(song)
    assert (result.duration, result.error) == (9, None)
    assert [(round(section.start), round(section.end)) for section in result.sections] == [(0, 4), (4, 9)]
    for section, excerpt in zip(result.sections, Recording(song, 4), strict=True):
        [expected] = separate(FeatureExtractor(SETTINGS)(torch.from_numpy(excerpt.waveform)[None]))
        torch.testing.assert_close(section.song, expected, atol=1e-3, rtol=1e-3)


def test_without_the_beats_all_other_streams_are_the_same(song):
    settings = FeatureSettings(("pulse",), section_seconds=4)
    [whole], [less] = (extract([song], settings, device="cpu", cache=False, beats=beats) for beats in (True, False))
    assert whole.song.keys() - less.song.keys() == {"beat_times", "beat_counts"}
    assert torch.equal(whole.song["tempo"], less.song["tempo"])
    [cached] = extract([song], settings, device="cpu", beats=False)
    assert "beat_times" in cached.song


@pytest.mark.parametrize("seconds", [5, 14])
def test_samples_are_cut_and_analysed_as_their_file_is(tmp_path, monkeypatch, seconds):
    flags, forward = [], FeatureExtractor.forward
    monkeypatch.setattr(FeatureExtractor, "forward", lambda *given: flags.append(given[3]) or forward(*given))
    samples = np.concatenate([np.zeros(5000), tune(seconds - 3), np.zeros(200_000), tune(3, seed=1)], dtype=np.float32)
    [file] = run(write(tmp_path / "a.wav", samples))
    waveform = torch.from_numpy(samples).requires_grad_()
    song = song_of(FeatureExtractor(SETTINGS), waveform, SETTINGS)
    torch.testing.assert_close(song, file.song, atol=1e-4, rtol=1e-4)
    assert set(flags) == {len(file.sections) > 2}
    assert song["beats"].requires_grad


def test_a_stretch_has_the_features_of_a_file_that_holds_only_it(tmp_path, song):
    stretch, alone, whole = run(Stretch(song, 3, 8), write(tmp_path / "cut.wav", tune(9)[48_000:128_000]), song)
    assert (stretch.path, stretch.duration, whole.duration) == (song, 5, 9)
    assert torch.equal(stretch.song["beats"], alone.song["beats"])
    torch.testing.assert_close(stretch.song["beat_times"], alone.song["beat_times"] + 3)


def test_silence_around_a_song_moves_its_beats_and_changes_nothing_else(tmp_path, song):
    plain, padded = run(song, write(tmp_path / "padded.wav", np.pad(tune(9), 20 * 16_000)))
    assert torch.equal(plain.song["beats"], padded.song["beats"])
    torch.testing.assert_close(padded.song["beat_times"], plain.song["beat_times"] + 20)
    assert (plain.song["beat_times"].diff(dim=0) > 0).all()


def test_results_keep_their_order_and_a_bad_file_stops_nothing(tmp_path, song):
    short, silent = write(tmp_path / "short.wav", tune(1)), write(tmp_path / "silent.wav", np.zeros(32_000))
    paths = [song, str(tmp_path / "missing.mp3"), short, silent, "no\0name", short]
    results = run(*paths)
    assert [result.path for result in results] == paths
    assert [result.duration if result.error is None else None for result in results] == [9, None, 1, None, None, 1]


def test_a_copy_under_any_name_comes_from_the_cache_unchanged(tmp_path, monkeypatch, song):
    [fresh] = run(song)
    forbid_analysis(monkeypatch)
    [cached] = run(shutil.copy(song, tmp_path / "copy.mp3"))
    assert cached.to_bytes() == fresh.to_bytes()
    with pytest.raises(CollannotError, match="was built"):
        run(song, settings=FeatureSettings(("duan",), section_seconds=5))


def test_a_damaged_cache_entry_is_rebuilt_to_the_same_bits(tmp_path, song):
    [fresh] = run(song)
    [entry] = (tmp_path / "cache").glob("features/*/*")
    stored = entry.read_bytes()
    entry.write_bytes(stored[:-9] + b"not float")
    assert run(song)[0].to_bytes() == fresh.to_bytes()
    assert entry.read_bytes() == stored


def test_a_file_that_changes_while_it_is_read_is_not_cached(tmp_path, monkeypatch, song):
    def replace_the_file(cache, key):
        write(Path(song), tune(2, seed=1))

    monkeypatch.setattr(pipeline.FeatureCache, "load", replace_the_file)
    assert run(song)[0].duration == 2
    assert not list((tmp_path / "cache").glob("features/*/*"))


def test_an_endless_input_is_read_only_a_little_ahead_and_leaves_nothing_running(tmp_path, song):
    def workers():
        return {thread for thread in threading.enumerate() if thread.name.startswith(("file", "analysis"))}

    children = len(psutil.Process().children())
    taken = itertools.count()
    results = pipeline.extract_here((song for _ in taken), SETTINGS, torch.device("cpu"), cores=2)
    assert next(results).duration == 9
    results.close()
    assert next(taken) == 2 * pipeline.FILES_AHEAD_PER_CORE
    assert not workers()
    assert len(psutil.Process().children()) <= children + 1


def test_sections_of_no_length_are_refused(song):
    with pytest.raises(CollannotError, match="section_seconds"):
        run(song, settings=FeatureSettings(("duan",), section_seconds=0))


def test_features_can_be_trained_on(song):
    weights = torch.ones(102, requires_grad=True)
    (run(song)[0].sections[0].song["beats"] @ weights).sum().backward()
    assert weights.grad is not None


def test_a_gpu_gives_the_features_of_the_cpu(tmp_path, monkeypatch, gpu):
    monkeypatch.setenv("COLLANNOT_CACHE_GB", "0")
    paths = [write(tmp_path / f"{seed}.wav", tune(3 + seed, seed=seed)) for seed in range(8)]
    for ours, expected in zip(extract(paths, SETTINGS, device=gpu), run(*paths), strict=True):
        torch.testing.assert_close(ours.song, expected.song, atol=0.02, rtol=0.02)
