"""The SQLite file behind the index: its place, its formats, and how several runs share it."""

import json
import logging
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from collannot_torch.errors import CollannotError
from collannot_torch.labels.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"cant")
FORMAT_VERSION = 2

SECONDS_PER_ATTEMPT = 0.25
"""SQLite waits for a lock only this long at a time, since nothing can interrupt it while it does."""

SILENT_SECONDS = 2


def default_index() -> Path:
    """Not in the cache: listening to a large library again takes hours."""
    return Path(os.environ.get("COLLANNOT_INDEX") or platformdirs.user_data_path("collannot") / "index.sqlite")


def as_path(stored: bytes) -> Path:
    return Path(os.fsdecode(stored))


def span_below(folder: Path) -> tuple[bytes, bytes]:
    """The bounds between which the stored paths inside a resolved folder sort."""
    stem = os.fsencode(folder).rstrip(os.sep.encode())
    return stem + os.sep.encode(), stem + bytes([ord(os.sep) + 1])


class Database:
    """Readers never wait, writers take turns, and a killed process loses at most its open transaction.

    Any thread may use it, but only one at a time. If it is not to `remember`, it is empty and lives in memory.
    """

    def __init__(self, path: Path, remember: bool = True) -> None:
        self.path = path
        place = path.resolve()
        self.writable = not (remember and place.exists()) or all(os.access(p, os.W_OK) for p in (place, place.parent))
        if not remember:
            address = ":memory:"
        elif self.writable:
            place.parent.mkdir(parents=True, exist_ok=True)
            address = place.as_uri()
        else:  # Without a log nobody is writing, and SQLite must not try to make one.
            address = place.as_uri() + ("?mode=ro" if Path(f"{place}-wal").exists() else "?immutable=1")
        with self._explained():
            self._connection = _connect(address)
        if self._format() < FORMAT_VERSION:
            self._upgrade()
        self.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        self._connection.close()

    @property
    def revision(self) -> tuple[int, int]:
        """Changes with everything that this or another process commits."""
        return self.value("PRAGMA data_version"), self._connection.total_changes

    def rows(self, statement: str, *values: object) -> Iterator[Any]:
        """Read them all before the next write, which SQLite refuses if another process has written meanwhile."""
        with self._explained():
            yield from self._start(statement, values)

    def execute(self, statement: str, *values: object) -> list[Any]:
        try:  # As `_explained` does, which would take as long as a small query.
            return self._start(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def executemany(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(statement, map(_stored, rows))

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
        """One that is opened inside another is a part of it."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        with self._explained(), self._connection:
            yield

    def _start(self, statement: str, values: Sequence[object]) -> sqlite3.Cursor:
        """Wait for as long as another run holds the lock."""
        quiet_until = time.monotonic() + SILENT_SECONDS
        while True:
            try:
                return self._connection.execute(statement, _stored(values))
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY):
                    raise
            if time.monotonic() > quiet_until:
                logger.warning(f"Waiting for another program, which has locked the index {self.path}.")
                quiet_until = np.inf
            time.sleep(0.01)

    def _format(self) -> int:
        """It is 0 for a blank file."""
        [(tables, application, version)] = self.execute(
            "SELECT (SELECT count(*) FROM sqlite_master), * FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != APPLICATION_ID:
            raise CollannotError(f"{self.path} is not a collannot index")
        if tables and version > FORMAT_VERSION:
            raise CollannotError(f"{self.path} is an index of format {version}, from a newer collannot; please upgrade")
        return version if tables else 0

    def _upgrade(self) -> None:
        """All in one transaction, so that a kill leaves the old format whole. A read-only index changes in memory."""
        if not self.writable:
            with self._explained(), closing(self._connection) as stored:
                self._connection = _connect(":memory:")
                stored.backup(self._connection)
        self.execute("PRAGMA journal_mode = WAL")
        with self.transaction():
            if (version := self._format()) == 1:
                self._migrate_format_1()
            elif not version:
                self._run(Path(__file__).with_name("schema.sql").read_text())
            self._run(f"PRAGMA application_id = {APPLICATION_ID};\nPRAGMA user_version = {FORMAT_VERSION};")

    def _migrate_format_1(self) -> None:
        from collannot_torch.library.writing.legacy import adopt

        if self.writable:
            logger.info(f"Bringing the index {self.path} to format {FORMAT_VERSION}.")
            adopt(self.path, self._connection)
        tables = ("songs", "files", "contents", "models", "results", "runs", "changes")
        self._run("DROP INDEX files_by_song;\nDROP INDEX contents_by_size;")
        self._run("".join(f"ALTER TABLE {table} RENAME TO old_{table};\n" for table in tables))
        self._run(Path(__file__).with_name("schema.sql").read_text())
        self._run("""
            INSERT INTO songs (id) SELECT id FROM old_songs;
            INSERT INTO contents SELECT * FROM old_contents;
            INSERT INTO models SELECT *, NULL, id FROM old_models;
            INSERT INTO files (path, size, modified_ns, changed_ns, song, missing, title, artist, album)
                SELECT old_files.*, title, artist, album FROM old_files JOIN old_songs ON id = song;
        """)
        self.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self._results_of_format_1())
        self._run("".join(f"DROP TABLE old_{table};\n" for table in tables))

    def _results_of_format_1(self) -> Iterator[tuple[object, ...]]:
        """Their scores were float32 before they were stored as float64, so nothing is rounded."""
        for model, vocabulary in self.execute("SELECT id, vocabulary FROM old_models"):
            labels = Vocabulary.from_dict(json.loads(vocabulary)).labels
            for song, scores, rest in self.rows(
                "SELECT song, scores, annotation FROM old_results WHERE model = ?", model
            ):
                said = json.loads(rest)
                chosen = np.packbits([label in said["labels"][category] for category, label in labels])
                facts = map(said.get, ("duration", "bpm", "key"))
                yield model, song, *facts, chosen.tobytes(), b"", np.frombuffer(scores, "<f8").astype("<f4").tobytes()

    def _run(self, script: str) -> None:
        """`executescript` would commit the transaction that it is in."""
        statement = ""
        for line in script.splitlines(keepends=True):
            if sqlite3.complete_statement(statement := statement + line):
                self.execute(statement)
                statement = ""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: sqlite3.Error) -> CollannotError:
        return CollannotError(f"cannot use the index {self.path}: {error}")


def _connect(address: str) -> sqlite3.Connection:
    return sqlite3.connect(
        address, timeout=SECONDS_PER_ATTEMPT, isolation_level=None, check_same_thread=False, uri=True
    )


def _stored(values: Sequence[object]) -> list[object]:
    return [os.fsencode(value) if isinstance(value, Path) else value for value in values]
