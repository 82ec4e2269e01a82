import os
from dataclasses import replace

import pytest
import torch

from collannot_torch.audio.files import Stretch
from collannot_torch.errors import CollannotError
from collannot_torch.extraction import SongStore, storage
from collannot_torch.extraction.storage import FeatureCache
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.versions import VERSIONS

SETTINGS = FeatureSettings(("duan",))


def entries(tmp_path):
    return {path.name: path for path in (tmp_path / "cache").glob("features/*/*")}


def test_the_key_follows_audio_stretch_settings_and_versions_but_not_the_name(monkeypatch):
    key = FeatureCache(SETTINGS).key(b"one", Stretch("a"))
    assert FeatureCache(SETTINGS).key(b"one", Stretch("b")) == key
    assert FeatureCache(SETTINGS).key(b"two", Stretch("a")) != key
    assert FeatureCache(SETTINGS).key(b"one", Stretch("a", 0, 10)) != key
    for other in ({"sets": ("sordo",)}, {"section_seconds": 30}, {"listen_seconds": 90}):
        assert FeatureCache(replace(SETTINGS, **other)).key(b"one", Stretch("a")) != key
    monkeypatch.setitem(VERSIONS, "texture", 99)
    assert FeatureCache(SETTINGS).key(b"one", Stretch("a")) == key
    monkeypatch.setitem(VERSIONS, "beats", 99)
    assert FeatureCache(SETTINGS).key(b"one", Stretch("a")) != key


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"!"])
def test_a_damaged_entry_counts_as_missing(tmp_path, damage):
    store = FeatureCache(SETTINGS)
    store.save("a1", b"features")
    assert store.load("a1") == b"features"
    entry = entries(tmp_path)["a1"]
    entry.write_bytes(damage(entry.read_bytes()))
    assert store.load("a1") is None


def test_the_entry_unused_for_longest_makes_room(tmp_path, monkeypatch):
    monkeypatch.setenv("COLLANNOT_CACHE_GB", str(350 * storage.SHELVES / 1e9))
    store = FeatureCache(SETTINGS)
    keys = [f"{number:062}00" for number in range(5)]
    for second, key in enumerate(keys[:3]):
        store.save(key, bytes(100))
        os.utime(entries(tmp_path)[key], (second, second))
    store.load(keys[0])
    store.save(keys[3], bytes(100))
    store.save(keys[4], bytes(400))
    assert set(entries(tmp_path)) == {keys[0], keys[2], keys[3]}


def test_making_room_removes_nothing_that_the_cache_did_not_write(tmp_path, monkeypatch):
    monkeypatch.setenv("COLLANNOT_CACHE_GB", str(350 * storage.SHELVES / 1e9))
    (shelf := tmp_path / "cache" / "features" / "00").mkdir(parents=True)
    for name in ("1100.npy", ".0123456789abcdef.partial"):
        (shelf / name).write_bytes(bytes(1000))
    FeatureCache(SETTINGS).save("0" * 64, bytes(100))
    assert set(entries(tmp_path)) == {"1100.npy", "0" * 64}


def test_a_cache_that_cannot_be_written_keeps_nothing_and_stops_nothing(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    store = FeatureCache(SETTINGS)
    store.save("a1", b"features")
    assert store.load("a1") is None


def test_a_size_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("COLLANNOT_CACHE_GB", "plenty")
    with pytest.raises(CollannotError, match="COLLANNOT_CACHE_GB"):
        FeatureCache(SETTINGS)


def test_songs_come_back_as_they_went_in():
    songs = [{"beats": torch.randn(3, steps).T, "bpm": torch.randn(1, 1)} for steps in (5, 1, 2000)]
    store = SongStore(iter(songs))
    torch.testing.assert_close(list(store), songs, atol=0, rtol=0)
    torch.testing.assert_close([store[-1], *store[:2]], [songs[-1], *songs[:2]], atol=0, rtol=0)


def test_changing_a_song_leaves_the_store_as_it_was():
    store = SongStore([{"beats": torch.ones(2, 3)}])
    store[0]["beats"].zero_()
    assert store[0]["beats"].all()


def test_a_store_may_be_empty():
    store = SongStore([])
    assert len(store) == 0
    with pytest.raises(IndexError):
        store[0]
