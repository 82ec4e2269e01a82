"""The record of every write, in a file of its own: the index can be rebuilt, and overwritten tags cannot."""

import json
import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.library.writing.fields import OWN_PREFIX, Change, Fields, holds, parts
from collannot_torch.library.writing.tags import OwnTags, Place, open_tags
from collannot_torch.library.writing.tracing import History, Record, Sighting, Write

logger = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"canu")
FORMAT_VERSION = 1
QUIET_WAIT_SECONDS = 2

# A song is the identity of some audio, and each of its files that was written to has a record. Writes are never
# deleted: undoing one moves its record's `top` to its parent. Paths are bytes, since a file's name need not be text.
SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, first_path BLOB, folders TEXT, finished INTEGER);
CREATE TABLE IF NOT EXISTS records (
    id INTEGER PRIMARY KEY, song BLOB, top INTEGER, path BLOB, inode TEXT, modified TEXT, digest BLOB, checksums TEXT
);
CREATE INDEX IF NOT EXISTS records_by_song ON records (song, path);
CREATE TABLE IF NOT EXISTS writes (
    id INTEGER PRIMARY KEY, run INTEGER, record INTEGER, parent INTEGER, time_ns INTEGER, before BLOB, after BLOB,
    last BLOB, changes TEXT, places TEXT, checksums TEXT, patch BLOB
);
CREATE INDEX IF NOT EXISTS writes_by_record ON writes (record);
CREATE INDEX IF NOT EXISTS writes_by_run ON writes (run);
CREATE TABLE IF NOT EXISTS skipped (path BLOB, run INTEGER, changed TEXT, PRIMARY KEY (path, run));
CREATE TABLE IF NOT EXISTS handed_over (song BLOB, field TEXT, value TEXT, PRIMARY KEY (song, field, value));
CREATE TABLE IF NOT EXISTS clues (clue, record INTEGER, PRIMARY KEY (clue, record));
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class OpenWrite:
    """The latest write of a record that is yet to be undone."""

    run: int
    record: int
    song: bytes | None
    path: Path


class Journal:
    """A write is recorded before it is made, so a kill can leave one recorded and not made, but never the reverse."""

    def __init__(self, index_path: Path) -> None:
        self.path = index_path.with_name(f"undo-for-{index_path.stem}.db")
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def own_tags(self, path: Path, song: bytes) -> OwnTags:
        """What a file's tags say, less the values that came from us."""
        with suppress(AudioError, OSError), open_tags(path) as tags:
            self.recognise(song, Sighting(path, tags))
            ours, fields = self.written_values(song, path), tags.fields()
            for field, written in ours.items():
                pieces = (piece for value in fields.get(field, []) for piece in value.split(";"))
                fields[field] = [piece for piece in pieces if not parts(field, [piece.strip()]) <= written]
            return tags.own(fields)
        return {}

    def written_values(self, song: bytes, path: Path) -> dict[str, set[str]]:
        """By field, the `parts` that we have put into any file of a song. Copies keep them after an undo."""
        history, ours = self.history(song), dict[str, set[str]]()
        if any(record.top for record in history.records) or all(record.path != path for record in history.records):
            for field, old, new in (change for write in history.writes.values() for change in write.changes):
                ours.setdefault(field, set()).update(parts(field, new) - parts(field, old))
        for field, value in self.read("SELECT field, value FROM handed_over WHERE song = ?", song):
            ours.setdefault(field, set()).add(value)
        return ours

    def hand_over(self, song: bytes, changes: Iterable[Change]) -> None:
        """Note values that another program will write for us."""
        with self.transaction():
            for field, old, new in changes:
                for value in parts(field, new) - parts(field, old):
                    self.write("INSERT OR IGNORE INTO handed_over VALUES (?, ?, ?)", song, field, value)

    def begin(self, first_path: Path, folders: Sequence[Path]) -> int:
        """Start a run. One that repeats an interrupted run carries it on, so that a single undo covers both."""
        with self.transaction():
            statement = "SELECT id FROM runs WHERE id = (SELECT max(id) FROM runs) AND first_path = ? AND NOT finished"
            if interrupted := self.read(statement, first_path):
                return interrupted[0][0]
            return self.write("INSERT INTO runs VALUES (NULL, ?, ?, FALSE)", first_path, list(map(str, folders)))

    def finish(self, run: int) -> None:
        self.write("UPDATE runs SET finished = TRUE WHERE id = ?", run)

    def folders(self, run: int) -> list[Path]:
        return list(map(Path, json.loads(self.read("SELECT folders FROM runs WHERE id = ?", run)[0][0])))

    def open_writes(self, run: int | None = None) -> list[OpenWrite]:
        statement = (
            "SELECT run, records.id, song, path FROM writes JOIN records ON records.id = record AND top = writes.id"
        )
        rows = self.read(f"{statement} WHERE run = ?", run) if run else self.read(statement)
        return [OpenWrite(run, record, song, Path(os.fsdecode(path))) for run, record, song, path in rows]

    def runs_of(self, song: bytes) -> set[int]:
        return {
            run for (run,) in self.read("SELECT run FROM records r JOIN writes ON record = r.id WHERE song = ?", song)
        }

    def history(self, song: bytes) -> History:
        return self._history("song = ?", song)

    def history_of(self, write: OpenWrite) -> History:
        return self._history("id = ?", write.record)

    def patch(self, write: Write) -> bytes:
        return self.read("SELECT patch FROM writes WHERE id = ?", write.id)[0][0]

    def place(self, record: int | None, song: bytes, seen: Sighting, top: Write | None) -> int:
        """Say where a record's file is, how it looks, and which write it bears. Without a record, make one."""
        state = song, top and top.id, seen.path, seen.inode, seen.modified, seen.digest, sorted(seen.checksums)
        return self.write("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?)", record, *state)

    def release(self, record: int | None) -> None:
        """Let a record stop standing for any file. Copies can still be traced to its writes."""
        blank = "top = NULL, path = x'', inode = '', modified = '', digest = NULL"
        self.write(f"UPDATE records SET {blank} WHERE id = ?", record)

    def begin_undo(self, record: int | None, write: Write, bearer: Sighting, restored: Sighting) -> None:
        """Note a file's bytes before and after an undo, so that it is known whichever a kill leaves it with."""
        with self.transaction():
            self.write("UPDATE records SET digest = ? WHERE id = ?", restored.digest, record)
            self.write("UPDATE writes SET last = ? WHERE id = ?", bearer.digest, write.id)
            if self.has_clue(write.record, bearer.digest):  # Only we have changed the file since format 1 knew it.
                self.write("INSERT OR IGNORE INTO clues VALUES (?, ?)", restored.digest, write.record)

    def add_write(self, write: Write, patch: bytes | None) -> int:
        """Put a write on top of its record. The `id` that it comes with is ignored."""
        values = write.run, write.record, write.parent, write.time_ns, write.before, write.after
        statement = "INSERT INTO writes VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?)"
        top = self.write(statement, *values, write.changes, write.places, sorted(write.checksums), patch)
        self.write("UPDATE records SET top = ? WHERE id = ?", top, write.record)
        return top

    def skip(self, path: Path, run: int) -> None:
        """Let undoing go past a file that it cannot restore, until that file changes or returns."""
        self.write("INSERT OR REPLACE INTO skipped VALUES (?, ?, ?)", path, run, _changed(path))

    def is_skipped(self, path: Path, run: int) -> bool:
        return self.read("SELECT changed FROM skipped WHERE path = ? AND run = ?", path, run) == [(_changed(path),)]

    def has_songless_records(self) -> bool:
        return bool(self.read("SELECT 1 FROM records WHERE song IS NULL LIMIT 1"))

    def has_clue(self, record: int, clue: bytes) -> bool:
        return bool(self.read("SELECT 1 FROM clues WHERE clue = ? AND record = ?", clue, record))

    def recognise(self, song: bytes, seen: Sighting) -> None:
        """Tell the records from an index of format 1 their song, if this file is theirs. They have only clues."""
        if not self.has_songless_records():
            return
        near = "song IS NULL AND path = ? OR id IN (SELECT record FROM clues WHERE clue IN (?, ?))"
        history = self._history(near, seen.path, seen.size, marks(seen.fields))
        fits = {}
        for record in history.records:
            chain = history.chain(record.top)
            new = {field: values for write in reversed(chain) for field, _, values in write.changes}
            edited = sum(not holds(seen.fields, field, values) for field, values in new.items())
            has_its_bytes, is_in_place = self.has_clue(record.id, seen.digest), record.path == seen.path
            was_never_made = chain and all(holds(seen.fields, field, old) for field, old, _ in chain[0].changes)
            if has_its_bytes and (not edited or (was_never_made and is_in_place)):
                fits[record] = (0, 0, 0)
            elif chain and (
                edited <= len(new) / 2 if is_in_place else edited <= 1 and marks(new) == marks(seen.fields)
            ):
                fits[record] = (1, edited, not is_in_place)
        best = [record for record, fit in fits.items() if fit == min(fits.values()) and record.song in (None, song)]
        if best and (len(best) == 1 or not any(fits[best[0]])):
            statement = "UPDATE records SET song = ?, digest = ?, checksums = ? WHERE id = ? AND song IS NULL"
            for record in best:
                self.write(statement, song, seen.digest, sorted(seen.checksums), record.id)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep other runs from changing files. The lock dies with its process."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            lock.acquire(QUIET_WAIT_SECONDS)
        except Timeout:
            logger.warning("Waiting for another run, which is writing tags or undoing them.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.write("BEGIN IMMEDIATE")
        with self._connected() as connection, connection:
            yield

    def read(self, statement: str, *values: object) -> list[Any]:
        """The rows of a query. There are none before the first write, which makes the file."""
        if not (self._connection or self.path.exists()):
            return []
        with self._connected() as connection:
            return connection.execute(statement, list(map(_stored, values))).fetchall()

    def write(self, statement: str, *values: object) -> int:
        """Run a statement, and return the id of the row that it added."""
        with self._connected() as connection:
            return connection.execute(statement, list(map(_stored, values))).lastrowid or 0

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self._connection:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                connection = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
                [(version,)] = connection.execute("PRAGMA user_version")
                if version > FORMAT_VERSION:
                    raise CollannotError(f"{self.path} is of format {version}, from a newer collannot; please upgrade")
                connection.executescript(f"{'' if version else SCHEMA} PRAGMA synchronous = FULL;")
                self._connection = connection
            yield self._connection
        except sqlite3.Error as error:
            raise CollannotError(f"cannot use the record of writes {self.path}: {error}") from error

    def _history(self, condition: str, *values: object) -> History:
        records = [
            Record(id, song, top, Path(os.fsdecode(path)), inode, modified, digest, frozenset(json.loads(checksums)))
            for id, song, top, path, inode, modified, digest, checksums in self.read(
                f"SELECT * FROM records WHERE {condition}", *values
            )
        ]
        writes = {}
        for record in records:
            for row in self.read(f"SELECT {', '.join(Write._fields)} FROM writes WHERE record = ?", record.id):
                write = Write(*row)
                changes, places, checksums = (text and json.loads(text) for text in row[-3:])
                writes[write.id] = write._replace(
                    changes=[Change(*change) for change in changes],
                    places=places and [Place(*place) for place in places],
                    checksums=frozenset(checksums),
                )
        return History(records, writes)


def marks(fields: Fields) -> str | None:
    """The values of the fields that only we write, which tell most songs apart."""
    own = {field: sorted(parts(field, values)) for field, values in fields.items() if field.startswith(OWN_PREFIX)}
    return json.dumps(own, sort_keys=True) if own else None


def _stored(value: object) -> object:
    return os.fsencode(value) if isinstance(value, Path) else json.dumps(value) if isinstance(value, list) else value


def _changed(path: Path) -> str:
    with suppress(OSError):
        return str(path.stat().st_ctime_ns)
    return ""
