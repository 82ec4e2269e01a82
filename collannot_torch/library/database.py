"""The SQLite file behind the index: its place, its stored format, and how several runs share it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from collannot_torch.errors import CollannotError

APPLICATION_ID = int.from_bytes(b"cant")
FORMAT_VERSION = 1
PATIENCE_SECONDS = 24 * 3600

# A song is a recording. It keeps its results when its file is moved, copied or has tags written.
# Paths are bytes, since a file's name need not be text.
SCHEMA = """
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


def default_index() -> Path:
    """Not in the cache: the index also holds what `--undo` needs, which cannot be rebuilt."""
    return Path(os.environ.get("COLLANNOT_INDEX") or platformdirs.user_data_path("collannot") / "index.sqlite")


def as_path(stored: bytes) -> Path:
    return Path(os.fsdecode(stored))


def span_below(folder: Path) -> tuple[bytes, bytes]:
    """The bounds between which the stored paths inside a resolved folder sort."""
    stem = os.fsencode(folder).rstrip(os.sep.encode())
    return stem + os.sep.encode(), stem + bytes([ord(os.sep) + 1])


class Database:
    """Readers never wait, writers take turns, and a killed process loses at most its open transaction."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._connection = _connect(path)
        if self._is_blank():
            self._create()
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise CollannotError(f"{path} is not a collannot index")
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise CollannotError(f"{path} is an index of format {version}, from a newer collannot; please upgrade")
        self.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self._connection.close()

    def rows(self, statement: str, *values: object) -> Iterator[Any]:
        with self._explained():
            stored = [os.fsencode(value) if isinstance(value, Path) else value for value in values]
            yield from self._connection.execute(statement, stored)

    def execute(self, statement: str, *values: object) -> list[Any]:
        return list(self.rows(statement, *values))

    def value(self, statement: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(statement, *values)
        return rows[0][0] if rows else None

    def insert(self, table: str, *values: object) -> int:
        """Add a row, and return its id."""
        self.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", *values)
        return self.value("SELECT last_insert_rowid()")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        with self._explained(), self._connection:
            yield

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep other runs out of their `turn`. SQLite's lock works on every platform and dies with its process."""
        with self._explained(), closing(_connect(self.path.with_name(f"{self.path.name}-lock"))) as lock:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
            yield

    def _is_blank(self) -> bool:
        return not self.value("SELECT count(*) FROM sqlite_master")

    def _create(self) -> None:
        with self.turn():
            if self._is_blank():
                marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
                self._connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} {marks} COMMIT;")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise CollannotError(f"cannot use the index {self.path}: {error}; --index chooses another") from error


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=PATIENCE_SECONDS, isolation_level=None)
