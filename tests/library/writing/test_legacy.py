"""Writes that an index of format 1 recorded by path are undone by song."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import mediafile
import pytest

from collannot_torch import Library
from collannot_torch.library.model_file import ModelFile
from tests.library.test_database import MODEL, released  # noqa: F401
from tests.library.writing.events import swap
from tests.library.writing.tagged_files import bare, id3, id3v1

pytestmark = pytest.mark.usefixtures("released")
FIRST, SECOND = Path("music/1.opus"), Path("music/2.mp3")


def values(*paths):
    return [(file.genre, file.bpm) for file in map(mediafile.MediaFile, paths)]


def test_names_that_were_swapped_before_the_migration_get_their_own_values():
    swap(FIRST, SECOND)
    with Library() as library:
        assert [edit.error for edit in library.undo()] == [None] * 3
    assert values(SECOND, FIRST) == [("Salsa", None), (None, 177)]


def test_a_retitled_and_renamed_file_and_its_copy_are_restored():
    file = mediafile.MediaFile(renamed := SECOND.rename("music/New.mp3"))
    file.title = "New"
    file.save()
    copy = shutil.copy(renamed, "copy.mp3")
    with Library() as library:
        assert [edit.error for edit in [*library.undo(), *library.undo(copy)]] == [None] * 4
    assert values(renamed, copy) == [(None, 177)] * 2


def test_undoing_before_the_first_scan_causes_no_new_analysis(monkeypatch):
    monkeypatch.setattr(ModelFile, "tagger", None)
    with Library(model=MODEL) as library:
        assert all(edit.changes for edit in library.undo())
        library.tag("music")
        assert +library.tally == {"unchanged": 3}


def test_two_undos_remove_the_copy_of_an_id3v1_tag_that_the_first_write_made(tmp_path):
    song, copy = tmp_path.resolve() / "old.mp3", tmp_path / "other.sqlite"
    original = bare(".mp3") + id3v1(b"\xcf\xe5\xf1\xed\xff")
    states = [original, *(id3(4, TIT2="Ïåñíÿ", TBPM=bpm, padding=99) + original for bpm in ("90", "120"))]
    song.write_bytes(states[-1])
    with closing(sqlite3.connect(shutil.copy("index.sqlite", copy))) as index, index:
        index.execute("DELETE FROM changes")
        index.execute("INSERT INTO songs (id) VALUES (99)")
        index.execute("INSERT INTO files VALUES (?, 0, 0, 0, 99, FALSE)", [bytes(song)])
        contents = [(hashlib.sha256(state).digest(), len(state)) for state in states]
        index.executemany("INSERT INTO contents (digest, size, song) VALUES (?, ?, 99)", contents)
        for run, old, new in [(8, "[]", '["90"]'), (9, '["90"]', '["120"]')]:
            index.execute("INSERT INTO runs (id, first_path, finished) VALUES (?, ?, TRUE)", [run, bytes(song)])
            statement = "INSERT INTO changes (run, path, field, old, new, missed) VALUES (?, ?, 'bpm', ?, ?, FALSE)"
            index.execute(statement, [run, bytes(song), old, new])
    with Library(copy) as library:
        assert [edit.changes for edit in library.undo() + library.undo()] == [
            [("bpm", ["120"], ["90"])],
            [("bpm", ["90"], [])],
        ]
    assert song.read_bytes() == original
