"""What is known of a library: which file holds which song, and what each model said of it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.container import CREDITS
from collannot_torch.library.database import Database, as_path, span_below
from collannot_torch.library.files import Stamp, digest
from collannot_torch.library.writing.journal import Journal

SCORE = np.dtype("<f8")
"""A Python float, so that a stored result equals the fresh one to the last bit."""


@dataclass(frozen=True)
class Model:
    id: int
    identity: str
    path: Path
    """The file that it was last loaded from."""
    vocabulary: Vocabulary

    def score_vector(self, annotation: Annotation) -> np.ndarray:
        return np.array([annotation["scores"][category][label] for category, label in self.vocabulary.labels], SCORE)


class Index:
    def __init__(self, database: Database) -> None:
        self.database, self.path, self.journal = database, database.path, Journal(database.path)

    def identity_at(self, path: Path) -> bytes | None:
        return None

    def paths_with(self, identity: bytes) -> list[Path]:
        return []

    def rewritten(self, path: Path, identity: bytes) -> None:
        pass

    def add_model(self, identity: str, path: Path, vocabulary: Vocabulary) -> Model:
        statement = """INSERT INTO models VALUES (NULL, ?, ?, ?)
            ON CONFLICT (identity) DO UPDATE SET path = excluded.path"""
        self.database.execute(statement, identity, path, json.dumps(vocabulary.to_dict()))
        return self._models("identity = ?", identity)[0]

    def models(self) -> list[Model]:
        """Those that have tagged a song, the oldest first."""
        return self._models("EXISTS (SELECT 1 FROM results WHERE model = models.id)")

    def file_count(self, model: Model) -> int:
        statement = "SELECT count(*) FROM results JOIN files USING (song) WHERE model = ? AND NOT missing"
        return self.database.value(statement, model.id)

    def song_at(self, stamp: Stamp) -> int | None:
        """The song of a file that has not changed since it was last seen."""
        statement = "SELECT song FROM files WHERE (path, size, modified_ns, changed_ns) = (?, ?, ?, ?)"
        return self.database.value(statement, *stamp)

    def song_in(self, stamp: Stamp) -> int | None:
        """The song of a file whose bytes were seen before, under any name. Reads the file only if its size was."""
        if not self.database.value("SELECT 1 FROM contents WHERE size = ? LIMIT 1", stamp.size):
            return None
        return self._song_with(digest(stamp.path))

    def add_content(self, song: int, content: bytes, size: int) -> None:
        self.database.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", content, size, song)

    def add_file(self, song: int, stamp: Stamp) -> None:
        self.database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, FALSE)", *stamp, song)

    def forget_file(self, path: Path) -> None:
        self.database.execute("DELETE FROM files WHERE path = ?", path)

    def has_file(self, path: Path) -> bool:
        return bool(self.database.value("SELECT 1 FROM files WHERE path = ?", path))

    def move_file(self, song: int, old: Path, new: Stamp) -> None:
        with self.database.transaction():
            self.forget_file(old)
            self.database.execute("UPDATE changes SET path = ? WHERE path = ?", new.path, old)
            self.add_file(song, new)

    def paths_of(self, song: int) -> list[Path]:
        rows = self.database.execute("SELECT path FROM files WHERE song = ? ORDER BY path", song)
        return [as_path(path) for (path,) in rows]

    def files(self, model: Model) -> dict[str, int]:
        """The song of each file that the model has tagged, in the order of their paths."""
        statement = "SELECT path, song FROM results JOIN files USING (song) WHERE model = ? ORDER BY path"
        return {os.fsdecode(path): song for path, song in self.database.rows(statement, model.id)}

    def missing_below(self, folder: Path) -> dict[Path, bool]:
        """For each known file inside a folder, whether it was missing when last looked for."""
        rows = self.database.execute("SELECT path, missing FROM files WHERE path > ? AND path < ?", *span_below(folder))
        return {as_path(path): bool(missing) for path, missing in rows}

    def mark_missing(self, missing: dict[Path, bool]) -> None:
        """Nothing is forgotten, since a missing file may be on a drive that is unplugged."""
        with self.database.transaction():
            for path, flag in missing.items():
                self.database.execute("UPDATE files SET missing = ? WHERE path = ?", flag, path)

    def add_result(
        self, model: Model, stamp: Stamp, content: bytes, credits: dict[str, str], annotation: Annotation
    ) -> int:
        """Store what a model said of a file whose digest is `content`, and return the file's song."""
        scores = model.score_vector(annotation).tobytes()
        rest = json.dumps({**annotation, "path": None, "scores": None})
        with self.database.transaction():
            song = self._song_with(content) or self.database.insert("songs", None, *map(credits.get, CREDITS))
            self.add_content(song, content, stamp.size)
            self.add_file(song, stamp)
            statement = """INSERT INTO results VALUES (?, ?, ?, ?, ?) ON CONFLICT (model, song) DO UPDATE
                SET code = excluded.code, scores = excluded.scores, annotation = excluded.annotation
                WHERE code != excluded.code"""
            self.database.execute(statement, model.id, song, b"", scores, rest)
        return song

    def has_result(self, model: Model, song: int) -> bool:
        return bool(self.database.value("SELECT 1 FROM results WHERE model = ? AND song = ?", model.id, song))

    def has_current_result(self, model: Model, song: int) -> bool:
        """One from other feature code can still be searched, until tagging replaces it."""
        statement = "SELECT code FROM results WHERE model = ? AND song = ?"
        return self.database.value(statement, model.id, song) == b""

    def annotation(self, model: Model, song: int, path: str) -> Annotation:
        statement = "SELECT scores, annotation FROM results WHERE model = ? AND song = ?"
        [(stored, rest)] = self.database.execute(statement, model.id, song)
        values = np.frombuffer(stored, SCORE).tolist()
        scores = {
            category.name: dict(zip(category.labels, values[span], strict=True))
            for category, span in zip(model.vocabulary.categories, model.vocabulary.spans, strict=True)
        }
        return cast(Annotation, json.loads(rest) | {"path": path, "scores": scores})

    def credits(self, song: int) -> dict[str, str]:
        [row] = self.database.execute("SELECT title, artist, album FROM songs WHERE id = ?", song)
        return {name: value for name, value in zip(CREDITS, row, strict=True) if value}

    def scores(self, model: Model) -> tuple[list[int], np.ndarray]:
        """Every song that the model has tagged, and their scores `(songs, labels)`."""
        songs, joined = [], bytearray()
        for song, row in self.database.rows("SELECT song, scores FROM results WHERE model = ? ORDER BY song", model.id):
            songs.append(song)
            joined += row
        return songs, np.frombuffer(joined, SCORE).reshape(len(songs), len(model.vocabulary))

    def _models(self, condition: str, *values: object) -> list[Model]:
        rows = self.database.execute(f"SELECT * FROM models WHERE {condition} ORDER BY id", *values)
        return [
            Model(id, identity, as_path(path), Vocabulary.from_dict(json.loads(vocabulary)))
            for id, identity, path, vocabulary in rows
        ]

    def _song_with(self, content: bytes) -> int | None:
        return self.database.value("SELECT song FROM contents WHERE digest = ?", content)
