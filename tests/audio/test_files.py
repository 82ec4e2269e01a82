import os
import sys
from itertools import accumulate
from pathlib import Path

import pytest

from collannot_torch.audio.files import find_audio
from collannot_torch.audio.recording import read_waveform
from collannot_torch.errors import AudioError
from tests.audio.sounds import tune, write

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_folders_are_searched_in_order_and_other_files_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    songs = [".hack/1.ogg", "A.MP3", "b/1.flac", "b/c.mp3/2.opus", "c.wav"]
    touch(Path("music"), *songs[::-1], "cover.jpg", "b/._1.flac", "list.m3u", "@eaDir/c.wav", ".Trash-1000/d.mp3")
    assert list(find_audio(["music"])) == [str(Path("music", song)) for song in songs]


def test_trash_snapshots_and_thumbnails_are_passed_over_and_albums_with_such_names_are_not(tmp_path):
    clutter = "@Recycle .recycle #recycle RECYCLER .@__thumb #snapshot @Recently-Snapshot .zfs .stversions __MACOSX"
    albums = ["Recycler", "Snapshot", "Sync", "Trash"]
    touch(tmp_path, *(f"{folder}/a.mp3" for folder in [*clutter.split(), *albums]), "Trash/.trashed-17-b.mp3")
    assert list(find_audio([tmp_path])) == [str(tmp_path / album / "a.mp3") for album in albums]
    assert list(find_audio([tmp_path / "#snapshot"])) == [str(tmp_path / "#snapshot/a.mp3")]


def test_videos_and_rare_endings_are_taken_and_typescript_is_not(tmp_path):
    touch(tmp_path, "a.eac3", "b.MKV", "c.m4r", "mp3")
    (tmp_path / "code.ts").write_text("Get();")
    write(tmp_path / "radio.ts", tune(1), codec="mp2")
    assert [Path(path).name for path in find_audio([tmp_path])] == ["a.eac3", "b.MKV", "c.m4r", "radio.ts"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such long paths")
def test_folders_may_be_nested_deeper_than_python_recurses(tmp_path):
    folders = list(accumulate(["d"] * 1200, Path.joinpath, initial=tmp_path))[1:]
    for folder in folders:
        folder.mkdir()
    try:
        (folders[-1] / "a.mp3").touch()
        assert list(find_audio([tmp_path])) == [str(folders[-1] / "a.mp3")]
    finally:
        (folders[-1] / "a.mp3").unlink()
        for folder in reversed(folders):
            folder.rmdir()


def test_a_named_file_is_kept_whatever_it_is():
    assert list(find_audio(["./missing.txt", Path("b.mp3")])) == ["./missing.txt", "b.mp3"]


@posix
def test_links_are_followed_but_never_in_a_circle(tmp_path):
    touch(tmp_path, "music/a.mp3", "elsewhere/b.mp3")
    music = tmp_path / "music"
    (music / "again").symlink_to(music)
    (music / "itself").symlink_to("itself")
    (music / "more").symlink_to(tmp_path / "elsewhere")
    assert list(find_audio([music])) == [str(music / "a.mp3"), str(music / "more/b.mp3")]


def test_a_folder_that_cannot_be_listed_is_reported_with_the_cause(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        [path] = find_audio([tmp_path])
        with pytest.raises(AudioError, match="Permission denied"):
            read_waveform(path)


@posix
def test_a_named_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp3")
    with pytest.raises(AudioError, match="not a regular file"):
        read_waveform(tmp_path / "pipe.mp3")
