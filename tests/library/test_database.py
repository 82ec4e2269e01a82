import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import mediafile
import pytest

from collannot_torch import CollannotError, Library
from collannot_torch.library import database
from collannot_torch.library.database import Database
from collannot_torch.library.model_file import ModelFile

GOLDEN = Path(__file__).parents[1] / "golden"
MODEL = GOLDEN / "format-1" / "audio.safetensors"
SAID = [json.loads(line) for line in (GOLDEN / "index-1" / "said.jsonl").read_text().splitlines()]

KILLED_MIGRATION = """
import os, sys
from pathlib import Path
from collannot_torch.library.database import Database
start = Database._start
Database._start = lambda self, sql, values: os._exit(9) if sys.argv[2] in sql else start(self, sql, values)
Database(Path(sys.argv[1]))
"""


@pytest.fixture
def released(tmp_path, monkeypatch):
    """What release 0.1 left of `tag music --write --overwrite`, with its paths moved to the test's folder.

    Users have such files. Later releases must read them: never make them again.
    """
    shutil.copytree(GOLDEN / "index-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("index.sqlite", isolation_level=None)) as connection:
        for table in ("files", "changes"):
            moved = "CAST(replace(CAST(path AS TEXT), '/tmp/golden', ?) AS BLOB)"
            connection.execute(f"UPDATE {table} SET path = {moved}", [str(tmp_path.resolve())])
    return tmp_path / "index.sqlite"


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump()), connection.execute("PRAGMA user_version").fetchall()


def test_format_1_gives_its_answers_without_analysis_also_for_a_moved_file(released, monkeypatch):
    monkeypatch.setattr(ModelFile, "tagger", None)
    with Library(model=MODEL) as library:
        assert [(song["scores"], song.get("title")) for song in library.songs()] == [
            (song["scores"], title) for song, title in zip(SAID, ["One", None, "Again"], strict=True)
        ]
        Path("music/2.mp3").rename("music/2b.mp3")
        assert library.tag("music") == [song | {"path": song["path"].replace("2.", "2b.")} for song in SAID]
        assert +library.tally == {"unchanged": 2, "moved": 1}
        # The third file is the first with other tags, which format 1 took for another song. No BPM is the owner's.
        assert library.index.database.execute("SELECT count(DISTINCT song), count(bpm) FROM files") == [(2, 0)]


def test_a_fresh_analysis_gives_what_format_1_stored_and_adds_the_summaries(released):
    with Library(model=MODEL) as library:
        songs = [file.entries[0].song for file in library.listen("music")]
        assert all(library.index.summaries(library.model_file.settings, songs))
        for fresh, stored in zip(library.stream("music", remember=False), SAID, strict=True):
            assert [fresh[name] for name in ("labels", "key")] == [stored[name] for name in ("labels", "key")]
            assert fresh["scores"]["genre"] == pytest.approx(stored["scores"]["genre"], abs=1e-3)


def test_writes_of_format_1_can_be_undone_even_after_the_migrated_index_is_deleted(released):
    Database(released).close()
    for file in released.parent.glob("index.sqlite*"):
        file.unlink()
    with Library() as library:
        assert not any(edit.error for edit in library.undo())
    files = map(mediafile.MediaFile, sorted(Path("music").iterdir()))
    assert [(file.genre, file.bpm) for file in files] == [("Salsa", None), (None, 177), (None, None)]


@pytest.mark.parametrize("moment", ["INSERT INTO files", "PRAGMA user_version ="])
def test_a_kill_during_the_migration_loses_nothing(released, moment):
    before = dump(released)
    assert subprocess.run([sys.executable, "-c", KILLED_MIGRATION, released, moment]).returncode == 9
    assert dump(released) == before
    with Library(model=MODEL) as library:
        assert [song["scores"] for song in library.songs()] == [song["scores"] for song in SAID]
        assert len(library.undo()) == 3
        assert not library.undo()


@pytest.mark.parametrize("migrated", [False, True])
def test_a_read_only_index_is_searched_and_left_as_it_is(released, monkeypatch, migrated):
    if migrated:
        Database(released).close()
    before = {path: path.read_bytes() for path in released.parent.iterdir() if path.is_file()}
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Permissions do not hold for root.
    with Library(model=MODEL) as library:
        assert len(library.search("rock")) > 1
        assert {path: path.read_bytes() for path in released.parent.iterdir() if path.is_file()} == before


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_run_that_waits_for_the_lock_says_so_and_ends_on_ctrl_c():
    script = """
import signal
from collannot_torch.library import database
signal.signal(signal.SIGINT, signal.default_int_handler)
database.SILENT_SECONDS = 0
database.Database(database.default_index()).execute("DELETE FROM songs")
"""
    holder = Database(database.default_index())
    with holder.transaction(), subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as waiter:
        assert b"Waiting for another program" in waiter.stderr.readline()
        waiter.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in waiter.stderr.read()


def test_the_revision_follows_every_connections_writes(library):
    revisions = [library.index.database.revision, library.index.database.revision]
    for writer in (library, Library()):
        writer.index.set_setting("name", len(revisions))
        revisions.append(library.index.database.revision)
    assert len(set(revisions)) == 3


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"CREATE TABLE a (b); PRAGMA application_id = {database.APPLICATION_ID}; PRAGMA user_version = 99;", "newer"),
        ("CREATE TABLE recipes (name TEXT);", "not a collannot index"),
        (None, "not a database"),
    ],
    ids=["newer", "foreign", "text"],
)
def test_another_file_is_refused_and_left_alone(library, music, script, message):
    if script:
        with closing(sqlite3.connect(library.path)) as connection:
            connection.executescript(script)
    else:
        library.path.write_text("Dear diary,\n" * 50)
    before = library.path.read_bytes()
    with pytest.raises(CollannotError, match=message):
        library.tag(music)
    assert library.path.read_bytes() == before
