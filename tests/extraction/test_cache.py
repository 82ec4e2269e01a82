import os

import pytest

from collannot_torch.errors import CollannotError
from collannot_torch.extraction import cache
from collannot_torch.extraction.cache import FeatureCache
from collannot_torch.features.settings import FeatureSettings

SETTINGS = FeatureSettings(("duan",))


def entries(tmp_path):
    return {path.name: path for path in (tmp_path / "cache").glob("features/*/*")}


def test_the_key_follows_content_settings_and_code_but_not_the_name(tmp_path, monkeypatch):
    for name, content in [("a", b"one"), ("b", b"one"), ("c", b"two")]:
        (tmp_path / name).write_bytes(content)
    key = FeatureCache(SETTINGS).key(tmp_path / "a")
    assert FeatureCache(SETTINGS).key(tmp_path / "b") == key
    assert FeatureCache(SETTINGS).key(tmp_path / "c") != key
    assert FeatureCache(FeatureSettings(("sordo",))).key(tmp_path / "a") != key
    monkeypatch.setattr(cache, "feature_code_version", lambda: b"edited")
    assert FeatureCache(SETTINGS).key(tmp_path / "a") != key


def test_a_change_past_the_hashed_part_of_a_large_file_changes_its_key(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "HASHED_BYTES", 1 << 20)
    keys = set()
    for second, ending in enumerate([b"a", b"b"]):
        (tmp_path / "mix").write_bytes(bytes(1 << 20) + ending)
        os.utime(tmp_path / "mix", (second, second))
        keys.add(FeatureCache(SETTINGS).key(tmp_path / "mix"))
    assert len(keys) == 2


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"!"])
def test_a_damaged_entry_counts_as_missing(tmp_path, damage):
    store = FeatureCache(SETTINGS)
    store.save("a1", b"features")
    assert store.load("a1") == b"features"
    entry = entries(tmp_path)["a1"]
    entry.write_bytes(damage(entry.read_bytes()))
    assert store.load("a1") is None


def test_the_entry_unused_for_longest_makes_room(tmp_path, monkeypatch):
    monkeypatch.setenv("COLLANNOT_CACHE_GB", str(350 * cache.SHELVES / 1e9))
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
    monkeypatch.setenv("COLLANNOT_CACHE_GB", str(350 * cache.SHELVES / 1e9))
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
