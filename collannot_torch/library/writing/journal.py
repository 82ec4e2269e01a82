"""The record of every field that was written, which is all that undoing needs."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from collannot_torch.library.database import Database, as_path


class Change(NamedTuple):
    field: str
    old: list[str]
    new: list[str]


class Journal:
    """A change is recorded before it is made, so a kill can leave one recorded and not made, but never the reverse."""

    def __init__(self, database: Database) -> None:
        self._database = database
        database.execute("PRAGMA synchronous = FULL")

    def begin(self, first_path: Path) -> int:
        """Start a run. One that repeats an interrupted run carries it on, so that a single undo covers both."""
        with self._database.transaction():
            statement = "SELECT id FROM runs WHERE id = (SELECT max(id) FROM runs) AND first_path = ? AND NOT finished"
            if interrupted := self._database.value(statement, first_path):
                return interrupted
            return self._database.insert("runs", None, first_path, False)

    def finish(self, run: int) -> None:
        self._database.execute("UPDATE runs SET finished = TRUE WHERE id = ?", run)

    def record(self, run: int, path: Path, changes: Iterable[Change]) -> None:
        with self._database.transaction():
            for field, old, new in changes:
                self._database.insert("changes", None, run, path, field, json.dumps(old), json.dumps(new), False)

    def latest(self, within: Sequence[Path]) -> tuple[int, list[Path]] | None:
        """The last run that changed any of the resolved files or folders, or anything if none is named; its files.

        A file that an undo has missed is passed over until it is back, or deleting one would bar all earlier runs.
        """
        rows = self._database.execute("SELECT run, path, min(missed) FROM changes GROUP BY path, run ORDER BY path")
        places = set(within)
        written = [(run, as_path(path)) for run, path, missed in rows if not missed or os.path.lexists(path)]
        written = [(run, path) for run, path in written if not places or places & {path, *path.parents}]
        if not written:
            return None
        last = max(run for run, _ in written)
        return last, [path for run, path in written if run == last]

    def changes(self, run: int, path: Path) -> list[Change]:
        statement = "SELECT field, old, new FROM changes WHERE path = ? AND run = ? ORDER BY id"
        rows = self._database.execute(statement, path, run)
        return [Change(field, json.loads(old), json.loads(new)) for field, old, new in rows]

    def note_missed(self, run: int, path: Path) -> None:
        self._database.execute("UPDATE changes SET missed = TRUE WHERE path = ? AND run = ?", path, run)

    def forget(self, run: int, path: Path) -> None:
        self._database.execute("DELETE FROM changes WHERE path = ? AND run = ?", path, run)
