"""Take over the writes that an index of format 1 recorded, which knew a file only by its path and its bytes."""

import hashlib
import json
import os
import sqlite3
from contextlib import closing
from itertools import groupby
from pathlib import Path

from collannot_torch.library.writing.fields import Change
from collannot_torch.library.writing.journal import Journal, marks
from collannot_torch.library.writing.tracing import Write


def adopt(index_path: Path, index: sqlite3.Connection) -> None:
    """Copy an old index's writes into the journal, once. `Journal.recognise` finds their songs as files are met."""
    rows = index.execute("SELECT path, run, field, old, new, missed FROM changes ORDER BY path, run, id").fetchall()
    fingerprint = hashlib.sha256(ascii(rows).encode()).digest()
    if not rows:
        return
    with closing(Journal(index_path)) as journal, journal.transaction():
        if journal.has_clue(0, fingerprint):
            return
        journal.write("INSERT INTO clues VALUES (?, 0)", fingerprint)
        runs = {
            id: journal.write("INSERT INTO runs VALUES (NULL, ?, '[]', ?)", first_path, finished)
            for id, first_path, finished in index.execute("SELECT id, first_path, finished FROM runs ORDER BY id")
        }
        for path, of_file in groupby(rows, lambda row: row[0]):
            record = journal.write("INSERT INTO records VALUES (NULL, NULL, NULL, ?, '', '', NULL, '[]')", path)
            top, fields = None, dict[str, list[str]]()
            for run, group in groupby(of_file, lambda row: row[1]):
                of_run = list(group)
                changes = [Change(field, json.loads(old), json.loads(new)) for _, _, field, old, new, _ in of_run]
                top = journal.add_write(Write(0, runs[run], record, top, 0, None, None, None, changes, None), None)
                fields |= {field: new for field, _, new in changes}
                if of_run[0][-1] and not os.path.lexists(path):
                    journal.skip(Path(os.fsdecode(path)), runs[run])
            statement = "SELECT digest, contents.size FROM files JOIN contents USING (song) WHERE path = ?"
            for clue in {marks(fields), *(clue for row in index.execute(statement, [path]) for clue in row)} - {None}:
                journal.write("INSERT INTO clues VALUES (?, ?)", clue, record)
