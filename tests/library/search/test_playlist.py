from itertools import pairwise

import numpy as np
import pytest

from collannot_torch.features.facts import KEYS
from collannot_torch.library import Playlist, write_playlist
from collannot_torch.library.search.keys import compatible_keys
from tests.library.shelves import names, shelve


def jazz(path, probability, **more):
    return {"path": f"music/{path}.mp3", "scores": {"genre": {"Jazz": probability}}} | more


def test_a_playlist_has_no_poor_matches_no_second_copy_and_keeps_its_caps(library, tmp_path):
    songs = [
        jazz("a", 0.99, artist="X", title="One"),
        jazz("b", 0.98, artist="x", title="one", duration=182.0),
        jazz("c", 0.97, artist="X", title="Two"),
        jazz("d", 0.96, artist="X", title="One", duration=400.0),
        jazz("e", 0.8, artist="Y", duration=600.0),
        jazz("f", 0.7, duration=50.0),
        jazz("g", 0.2),
    ]
    shelve(library, tmp_path, songs)
    assert names(library.search("jazz")) == [*"abcdefg"]
    assert names(library.search("jazz", playlist=Playlist())) == [*"bcdef"]
    assert names(library.search("jazz", playlist=Playlist(per_artist=2))) == [*"bcef"]
    assert names(library.search("jazz", None, playlist=Playlist(minutes=7, order="duration"))) == [*"fcb"]


def test_the_order_for_mixing_moves_by_small_steps_between_compatible_keys(library, tmp_path):
    random = np.random.default_rng(0)
    songs = [jazz(n, 0.9, bpm=random.uniform(120, 130), key=KEYS[random.integers(24)]) for n in range(60)]
    shelve(library, tmp_path, [*songs, jazz("still", 0.99)])
    *mixed, last = library.search("jazz", None, playlist=Playlist(order="mix"))
    assert names([last]) == ["still"]
    assert len(set(names(mixed))) == 60
    assert np.mean([b["key"] in compatible_keys(a["key"]) for a, b in pairwise(mixed)]) > 0.85
    assert max(abs(a["bpm"] - b["bpm"]) for a, b in pairwise(mixed)) < 6


def test_paths_are_relative_only_inside_the_folder_that_was_tagged(music, analysed, collannot, tmp_path):
    collannot("tag", music)
    (music / "lists").mkdir()
    for place in (music / "lists/in.m3u", tmp_path / "out.m3u"):
        collannot("search", "path:0.flac", "-o", place)
    assert (music / "lists/in.m3u").read_text().splitlines()[2:] == ["../0.flac"]
    assert (tmp_path / "out.m3u").read_text().splitlines()[2:] == [str(music / "0.flac")]


@pytest.mark.parametrize(("name", "mark"), [("list.m3u", "\ufeff"), ("list.m3u8", "")])
def test_a_playlist_holds_any_name_and_says_that_it_is_unicode(tmp_path, name, mark):
    folder = tmp_path.resolve()
    songs = [
        {"path": str(folder / "#1\u3000Jóga.mp3"), "duration": 61.2, "title": "x\r\ny", "artist": "z"},
        {"path": str(awkward := folder / "a\n#EXTINF:b.mp3")},
        {"path": str(folder / "live.flac"), "track": 2, "start": 10.0, "end": 25.5, "duration": 15.5},
    ]
    write_playlist(songs, folder / name)
    assert (folder / name).read_text("utf-8").split("\n") == [
        *(f"{mark}#EXTM3U", "#EXTINF:61,z - x y", "./#1\u3000Jóga.mp3", "#EXTINF:-1,a #EXTINF:b", awkward.as_uri()),
        *("#EXTINF:16,live", "#EXTVLCOPT:start-time=10.000", "#EXTVLCOPT:stop-time=25.500", "live.flac", ""),
    ]
