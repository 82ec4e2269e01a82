import json
import shutil
import wave

import numpy as np
import pytest

from collannot_torch import Library
from collannot_torch.audio.recording import read_waveform
from collannot_torch.io.files import PACKAGE
from collannot_torch.library import Playlist
from collannot_torch.library.search.duplicates import Copies, pieces_of, same_recordings
from tests.library.material import make_song
from tests.library.shelves import MODEL, names


def test_copies_are_grouped_across_codecs_gain_and_trimmed_ends_but_not_with_a_sung_version(collannot, tmp_path):
    trio, club = (read_waveform(PACKAGE / f"clips/{name}.opus")[: 10 * 16_000].repeat(3) for name in ("trio", "club"))
    trio, club = (0.4 * clip / np.abs(clip).max() for clip in (trio.astype(float), club.astype(float)))
    time = np.arange(len(trio)) / 48_000
    voice = np.sin(2 * np.pi * 330 * time + 9 * np.sin(5 * time)) * (time % 3 < 2) * trio.std()
    music = tmp_path.resolve() / "music"
    for name, waveform in {
        "a.mp3": 0.3 * trio[33_333:],
        "b.flac": trio,
        "c.opus": 2 * trio[:-50_000],
        "club.flac": club,
        "sung.flac": trio + voice,
    }.items():
        make_song(music / name, waveform=waveform)
    shutil.copy(music / "club.flac", music / "club again.flac")
    before = sorted(music.iterdir())
    collannot("tag", music, "--model", MODEL)

    groups = [json.loads(line)["paths"] for line in collannot("duplicates", "--format", "jsonl")[1].splitlines()]
    assert [{path.rpartition("/")[2] for path in paths} for paths in groups] == [
        {"a.mp3", "b.flac", "c.opus"},
        {"club.flac", "club again.flac"},
    ]
    assert groups[0][0] == str(music / "b.flac")
    assert sorted(music.iterdir()) == before
    with Library() as library:
        assert names(library.search("path:music", playlist=Playlist())) == ["b", "club again", "sung"]


def test_a_lossless_copy_at_a_low_sample_rate_is_not_the_best(library, tmp_path):
    for name, rate in {"a": 8000, "b": 44_100, "c": 96_000}.items():
        with wave.open(str(tmp_path / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes((9000 * np.sin(np.arange(rate) / 9)).astype("<i2").tobytes())
    library.tag(tmp_path)
    ranked = Copies(library.collection, None, lambda: library.vectors).ranked(range(3))
    assert names(copy for _, copy in ranked) == ["b", "c", "a"]


def outline(seconds, start=0.0, seed=0):
    """A smooth random fingerprint of a long song, as it is stored when its first `start` seconds are cut off."""
    rates, phases = np.random.default_rng(seed).uniform(0, [[[[2]]], [[[7]]]], (2, 1, 6, 40))
    times = start + np.arange(2 * seconds)[:, None, None] / 2
    return (3 * np.sin(rates * times + phases).sum(-1)).round()[:256]


@pytest.mark.parametrize("start", [0.2, 7.3, 14.9, 16.1, 22.0])
def test_a_long_song_is_found_wherever_its_sections_fall(start):
    assert same_recordings([(pieces_of(outline(200, start)), pieces_of(outline(230)))]).all()


def test_a_song_that_differs_for_ten_seconds_is_another_and_so_are_two_steady_sounds():
    other = outline(200)
    other[140:160] += outline(10, seed=1)
    pairs = [(other, outline(200)), (outline(200), outline(200)), (np.full((60, 6), 10), np.full((60, 6), 14))]
    assert same_recordings([tuple(map(pieces_of, pair)) for pair in pairs]).tolist() == [False, True, False]
