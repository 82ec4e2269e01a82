import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from collannot_torch import CollannotError, Library
from tests.library.material import FakeModel, make_song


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


def test_an_interrupted_run_resumes(library, music, analysed):
    run = library.stream(music)
    next(run), next(run)
    with Library() as later:
        later.tag(music)
    assert analysed == ["0.flac", "1.flac", "2.flac", "3.flac"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no time of last change")
def test_a_change_that_keeps_size_and_modification_time_is_noticed(library, tmp_path):
    song = make_song(tmp_path / "song.wav", 300)
    before, status = library.tag(song), song.stat()
    make_song(song, 500)
    os.utime(song, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert song.stat().st_size == status.st_size
    assert library.tag(song) != before


def test_a_file_that_changes_while_it_is_analysed_is_not_remembered(library, music, analysed):
    run = library.stream(music / "0.flac")
    make_song(music / "0.flac", 999)
    list(run)
    library.tag(music / "0.flac")
    assert analysed == ["0.flac", "0.flac"]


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
    with pytest.raises(CollannotError, match="changed during the run"):
        list(run)
    assert library.tag(last) == list(FakeModel("default", []).stream([last]))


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
def test_special_runs_bypass_the_index(library, music, options):
    assert len(list(library.stream(music, **options))) == 4
    assert not library.path.exists()


def test_runs_at_once_agree(music, analysed):
    def run(_):
        with Library() as library:
            return library.tag(music), library.index.database.value("PRAGMA integrity_check"), len(library.songs())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [(list(FakeModel("default", []).stream([music])), "ok", 4)] * 4


def test_among_several_models_the_one_that_is_searched_is_named(library, music, caplog):
    library.tag(music / "0.flac")
    library.songs()
    assert "Using" not in " ".join(caplog.messages)
    with Library(model="other") as other:
        other.tag(music)
    assert len(library.songs()) == 4
    assert "Using the tags of other" in " ".join(caplog.messages)
