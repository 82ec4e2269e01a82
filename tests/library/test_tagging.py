import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import mediafile
import numpy as np
import pytest

from collannot_torch import Library
from collannot_torch.audio.decoders import Decoders
from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.versions import VERSIONS
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.model_file import ModelFile, most_used_model
from collannot_torch.library.tagging import within_bpm_range
from tests.audio.sounds import tune
from tests.library.material import FakeModel, make_song, put_song


def test_stored_results_equal_fresh_ones_and_need_no_analysis(library, music, analysed):
    fresh = list(FakeModel("default", []).stream([music]))
    assert library.tag(music) == fresh
    analysed.clear()
    assert json.dumps(library.tag(music)) == json.dumps(fresh)
    assert not analysed
    assert +library.tally == {"unchanged": 4}


def test_new_old_and_broken_files_come_in_input_order(library, music, analysed):
    library.tag([music / "1.flac", music / "3.flac"])
    (music / "2.flac").write_text("404")
    assert library.tag(music) == list(FakeModel("default", []).stream([music]))
    assert +library.tally == {"tagged": 1, "unchanged": 2, "failed": 1}


def test_each_model_has_its_own_results(library, music):
    first = library.tag(music)
    with Library(model="other") as other:
        assert other.tag(music) == list(FakeModel("other", []).stream([music]))
    assert library.tag(music) == first


def test_another_model_of_the_same_features_opens_no_audio(library, music, analysed, monkeypatch):
    library.tag(music)
    analysed.clear()
    monkeypatch.setattr(Decoders, "identify", None)
    with Library(model="other") as other:
        assert other.tag(music) == list(FakeModel("other", []).stream([music]))
        assert (+other.tally, analysed) == ({"tagged": 4}, [])


@pytest.mark.parametrize("change", ["version", "sections", "streams"])
def test_a_model_that_needs_other_features_listens_again(library, music, analysed, monkeypatch, change):
    library.tag(music / "0.flac")
    if change == "version":
        monkeypatch.setitem(VERSIONS, "texture", 99)
    elif change == "sections":
        monkeypatch.setattr(FakeModel, "settings", replace(FakeModel.settings, section_seconds=10))
    else:
        monkeypatch.setattr(FakeModel, "summaries_suffice", False)
    Library(model="other").tag(music / "0.flac")
    assert analysed == ["0.flac"] * 2


def test_a_summary_of_the_whole_serves_for_a_part_and_never_the_reverse(library):
    index, whole, part = library.index, FakeModel.settings, replace(FakeModel.settings, listen_seconds=90)
    song = index.song_with(b"identity")

    def stored_after(value, partial):
        index.add_summary(song, part, {"bpm": np.float32([[value]]), "texture_a": np.ones((1, 1))}, 200, partial)
        return [summary and summary["bpm"].item() for s in (whole, part) for summary in index.summaries(s, [song])]

    assert [stored_after(1, True), stored_after(2, False), stored_after(3, True)] == [[None, 1], [2, 2], [2, 2]]


def test_an_interrupted_run_resumes(library, music, analysed):
    run = library.stream(music)
    next(run)
    run.close()
    with Library() as later:
        later.tag(music)
    assert analysed == ["0.flac", "1.flac", "2.flac", "3.flac"]


def test_a_song_that_another_program_retags_and_moves_is_not_analysed_and_has_its_new_tags(library, music, analysed):
    before = library.tag(music)[0]
    analysed.clear()
    file = mediafile.MediaFile(moved := (music / "0.flac").rename(music / "a.flac"))
    file.update({"albumartist": "Fania", "year": 1971, "genres": ["Salsa", "Son"], "bpm": 91, "initial_key": "Gm"})
    file.save()
    assert library.tag(music)[-1] == before | {"path": str(moved)}
    assert (+library.tally, analysed) == ({"unchanged": 3, "moved": 1}, [])
    statement = "SELECT id, album_artist, year, genre, bpm, key FROM files WHERE path = ?"
    assert library.index.database.execute(statement, moved) == [(1, "Fania", 1971, "Salsa;Son", 91, "Gm")]


def test_what_we_wrote_is_not_among_a_files_own_tags(library, tmp_path, analysed):
    song = make_song(tmp_path / "song.flac", tags={"mood": "Mine"})
    assert library.write(library.tag(song))[0].changes
    for _ in range(2):
        assert library.index.database.execute("SELECT mood, bpm, key FROM files") == [("Mine", None, None)]
        library.tag(song := song.rename(tmp_path / "renamed.flac"))
    assert analysed == ["song.flac"]


@pytest.mark.parametrize("suffice", [True, False])
def test_copies_in_one_run_are_heard_once(library, music, analysed, monkeypatch, suffice):
    monkeypatch.setattr(FakeModel, "summaries_suffice", suffice)
    for name in "ab":
        shutil.copy(music / "1.flac", music / f"{name}.flac")
    assert library.tag(music) == list(FakeModel("default", []).stream([music]))
    assert len(analysed) == 4


@pytest.mark.parametrize("embedded", [False, True])
def test_an_album_with_a_cue_sheet_is_its_tracks(library, tmp_path, analysed, embedded):
    sheet = 'FILE "album.flac" WAVE\nTRACK 01 AUDIO\nTITLE "A"\nINDEX 01 00:00:00\nTRACK 02 AUDIO\nINDEX 01 00:01:15\n'
    tags = {"title": "All", "artist": "Trio", "bpm": "99"} | ({"cuesheet": sheet} if embedded else {})
    album = make_song(tmp_path / "music" / "album.flac", waveform=tune(2, 48_000), tags=tags)
    if not embedded:
        assert "track" not in library.tag(album)[0]
        album.with_suffix(".cue").write_text(sheet)
    tracks = library.tag(album.parent)
    assert [(song["track"], song["start"], song["end"], song["duration"]) for song in tracks] == [
        (1, 0, 1.2, 1.2),
        (2, 1.2, 2, 0.8),
    ]
    assert tracks[0]["scores"] != tracks[1]["scores"]
    rows = library.index.database.execute("SELECT track, title, artist, bpm FROM files ORDER BY track")
    assert rows == [(1, "A", "Trio", None), (2, None, "Trio", None)]
    analysed.clear()
    moved = album.parent.rename(tmp_path / "moved") / "album.flac"
    assert library.tag(moved) == [song | {"path": str(moved)} for song in tracks]
    assert (+library.tally, analysed) == ({"moved": 2}, [])


def test_a_range_moves_the_tempo_with_its_beats_and_word_and_is_not_stored(library, music):
    [plain] = library.tag(music / "0.flac")
    [folded] = library.stream(music / "0.flac", bpm_range=(50, 90), beats=True)
    assert (folded["bpm"], folded["beats"]) == (200 / 3, [0.125, 0.3125, 0.5])
    assert library.tag(music / "0.flac") == [plain]
    vocabulary = Vocabulary((Category("tempo", ("Slow", "Fast"), 1, 1, "bpm", (120,)),))
    slow = {"bpm": 87, "labels": {"tempo": ["Slow"]}, "scores": {"tempo": {"Slow": 0.75, "Fast": 0.25}}}
    fast = {"bpm": 174, "labels": {"tempo": ["Fast"]}, "scores": {"tempo": {"Slow": 0, "Fast": 1}}}
    assert within_bpm_range(slow, (150, 190), vocabulary) == fast


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no time of last change")
def test_a_change_that_keeps_size_and_modification_time_is_noticed(library, tmp_path):
    song = make_song(tmp_path / "song.wav", 300)
    before, status = library.tag(song), song.stat()
    make_song(song, 500)
    os.utime(song, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert song.stat().st_size == status.st_size
    assert library.tag(song) != before


@pytest.mark.parametrize(("pitch", "kept"), [(999, False), (200, True)], ids=["audio", "tags"])
def test_a_file_that_changes_while_it_is_analysed_counts_only_if_its_audio_stays(
    library, music, monkeypatch, pitch, kept
):
    def change(stretch):
        return read_waveform(make_song(music / "0.flac", pitch, tags={"title": "New"}))

    monkeypatch.setattr("tests.library.material.read_waveform", change)
    assert ("error" not in library.tag(music / "0.flac")[0]) == kept
    assert bool(library.index.database.value("SELECT count(*) FROM summaries")) == kept


def test_moved_copied_touched_and_deleted_files_are_noticed_without_analysis(library, music, analysed):
    library.tag(music)
    analysed.clear()
    (music / "0.flac").rename(music / "moved.flac")
    shutil.copy(music / "1.flac", music / "copy.flac")
    (music / "2.flac").touch()
    (music / "3.flac").unlink()
    library.tag(music)
    assert not analysed
    assert +library.tally == {"unchanged": 3, "moved": 1, "gone": 1}
    assert [song["path"] for song in library.songs()] == sorted(map(str, music.iterdir()))
    library.tag(music)
    assert +library.tally == {"unchanged": 4}


def test_a_song_that_became_a_broken_file_is_no_longer_listed(library, music):
    library.tag(music)
    (music / "0.flac").write_text("404")
    library.tag(music)
    assert [song["path"] for song in library.songs()] == sorted(map(str, music.iterdir()))[1:]


def test_a_date_beyond_the_range_of_sqlite_stops_nothing(library, music, analysed):
    os.utime(music / "0.flac", (0, 10**10))
    assert library.tag(music / "0.flac") == library.tag(music / "0.flac")
    assert analysed == ["0.flac"]


def test_a_folder_that_opens_only_after_the_scan_gives_no_file_anothers_result(library, music, monkeypatch):
    def refuse(path):
        raise OSError("the server is away")

    last = make_song(music.with_name("last.flac"), 999)
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        run = library.stream([music, last])
    assert list(run) == [{"path": str(music), "error": "is a folder"}, *FakeModel("default", []).stream([last])]


def test_a_name_that_the_system_refuses_costs_that_input_only(library, music):
    assert ["error" in song for song in library.tag(["x" * 5000, music / "0.flac"])] == [True, False]


def test_an_unplugged_drive_loses_nothing(library, music, analysed, tmp_path):
    before = library.tag(music)
    analysed.clear()
    music.rename(tmp_path / "elsewhere")
    music.mkdir()
    assert library.tag(music) == library.songs() == []
    music.rmdir()
    (tmp_path / "elsewhere").rename(music)
    assert library.tag(music) == before
    assert not analysed


def test_a_folder_whose_name_begins_alike_is_not_searched_for_missing_files(library, music):
    other = make_song(music.with_name("music2") / "song.flac", 999)
    library.tag(other)
    other.unlink()
    library.tag(music)
    assert not library.tally["gone"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_need_not_be_text(library, music, analysed):
    song = (music / "0.flac").rename(music / os.fsdecode(b"'; DROP TABLE files; -- \xff%.flac"))
    assert library.tag(song) == library.tag(song)
    assert [match["path"] for match in library.songs()] == [str(song)]


@pytest.mark.parametrize("options", [{"beats": True}, {"given": {}}, {"remember": False}])
def test_special_runs_store_no_results(library, music, options):
    assert len(list(library.stream(music, **options))) == 4
    assert not library.index.models()


def test_runs_at_once_agree(music, analysed):
    def run(_):
        with Library() as library:
            return library.tag(music), library.index.database.value("PRAGMA integrity_check"), len(library.songs())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [(list(FakeModel("default", []).stream([music])), "ok", 4)] * 4


def test_among_several_models_the_one_that_is_searched_is_named(library, music, caplog):
    library.tag(music / "0.flac")
    most_used_model(library.index)
    assert "Using" not in " ".join(caplog.messages)
    with Library(model="other") as other:
        other.tag(music)
    assert most_used_model(library.index).identity == "other"
    assert "Using the tags of other" in " ".join(caplog.messages)


def test_a_model_whose_file_was_replaced_is_not_passed_off_as_the_new_one(library, music, tmp_path, caplog):
    def tag_with(name, songs):
        file = ModelFile(shutil.copy(Path(__file__).parents[1] / f"golden/format-1/{name}.safetensors", tmp_path / "m"))
        model = library.index.add_model(file.identity, file.path, file.vocabulary, file.modified_ns)
        said = {"labels": {}, "scores": {c.name: dict.fromkeys(c.labels, 0) for c in file.vocabulary.categories}}
        for song in songs:
            put_song(library.index, model, song, said | {"labels": {name: [] for name in said["scores"]}})
        caplog.clear()
        return model

    old = tag_with("crf", music.iterdir())
    assert (most_used_model(library.index), caplog.messages) == (old, [])
    tag_with("kernel", [])
    assert most_used_model(library.index) == old
    assert "Using the tags of an earlier m" in caplog.text
    new = tag_with("kernel", [music / "0.flac"])
    assert most_used_model(library.index) == new
    assert "An earlier m tagged 3 more songs" in caplog.text
