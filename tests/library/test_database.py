import hashlib
import json
import os
import sqlite3
import struct
from contextlib import closing

import pytest
from mutagen.flac import FLAC

from collannot_torch import CollannotError
from tests.library.material import make_song

# Users have files in this format. Later releases must read it: add to this test, and never change it.
FORMAT_1 = """
PRAGMA application_id = 1667329652;
PRAGMA user_version = 1;
CREATE TABLE songs (id INTEGER PRIMARY KEY, title TEXT, artist TEXT, album TEXT);
CREATE TABLE contents (digest BLOB PRIMARY KEY, size INTEGER NOT NULL, song INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX contents_by_size ON contents (size);
CREATE TABLE files (
    path BLOB PRIMARY KEY, size INTEGER NOT NULL, modified_ns INTEGER NOT NULL, changed_ns INTEGER NOT NULL,
    song INTEGER NOT NULL, missing INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX files_by_song ON files (song, missing);
CREATE TABLE models (
    id INTEGER PRIMARY KEY, identity TEXT NOT NULL UNIQUE, path BLOB NOT NULL, vocabulary TEXT NOT NULL
);
CREATE TABLE results (
    model INTEGER NOT NULL, song INTEGER NOT NULL, code BLOB NOT NULL, scores BLOB NOT NULL, annotation TEXT NOT NULL,
    UNIQUE (model, song)
);
CREATE TABLE runs (id INTEGER PRIMARY KEY, first_path BLOB NOT NULL, finished INTEGER NOT NULL);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, path BLOB NOT NULL,
    field TEXT NOT NULL, old TEXT NOT NULL, new TEXT NOT NULL, missed INTEGER NOT NULL
);
CREATE INDEX changes_by_path ON changes (path);
"""


def test_an_index_of_format_1_is_still_read(library, analysed, tmp_path):
    song = make_song(tmp_path.resolve() / "song.flac", tags={"genre": "Jazz"})
    path, size = os.fsencode(song), song.stat().st_size
    vocabulary = '{"categories": {"genre": {"labels": ["Jazz", "Pop"], "count": [1, 1]}}, "inferred": false}'
    annotation = '{"path": null, "labels": {"genre": ["Jazz"]}, "scores": null, "bpm": 90.5}'
    rows = {
        "songs": (7, "So What", "Miles Davis", None),
        "contents": (hashlib.sha256(song.read_bytes()).digest(), size, 7),
        "files": (path, size, 0, 0, 7, 0),
        "models": (1, "default", b"default", vocabulary),
        "results": (1, 7, b"", struct.pack("<2d", 0.9, 0.1), annotation),
        "runs": (1, path, 1),
        "changes": (1, 1, path, "genre", '["Bop"]', '["Jazz"]', 0),
    }
    with closing(sqlite3.connect(library.path, isolation_level=None)) as connection:
        connection.executescript(FORMAT_1)
        for table, row in rows.items():
            connection.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

    stored = json.loads(annotation) | {"path": str(song), "scores": {"genre": {"Jazz": 0.9, "Pop": 0.1}}}
    assert library.tag(song) == [stored]
    assert library.search("jazz") == [stored | {"title": "So What", "artist": "Miles Davis", "fit": 0.9}]
    assert not analysed
    library.undo()
    assert FLAC(song)["genre"] == ["Bop"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (FORMAT_1 + "PRAGMA user_version = 99;", "newer collannot"),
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
