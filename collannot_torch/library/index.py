"""What is known of a library: which file holds which song, each song's summary, and what each model said of it."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from collannot_torch.audio.files import Stamp, stamp_of
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.summary import Arrays, pack, unpack
from collannot_torch.features.versions import STREAMS, recipes
from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.database import Database, as_path
from collannot_torch.library.writing.journal import Journal

TAGS = ("title", "artist", "album", "album_artist", "year", "genre", "mood", "bpm", "key")
"""The columns of `files` that hold a file's own tags."""

FLOAT = np.dtype("<f4")

SONGS_PER_QUERY = 256


class Entry(NamedTuple):
    """A song in a file. Track 0 is the whole file; any other has its seconds, of which the last track has no end."""

    song: int
    track: int = 0
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Model:
    id: int
    identity: str
    path: Path
    """The file that it was last loaded from."""
    vocabulary: Vocabulary
    modified_ns: int | None = None
    """When that file was last changed before it was loaded."""

    def score_vector(self, annotation: Annotation) -> np.ndarray:
        return np.array([annotation["scores"][category][label] for category, label in self.vocabulary.labels], FLOAT)

    def to_row(self, annotation: Annotation) -> tuple[Any, ...]:
        """The columns of `results` from `duration` on."""
        labels, values = annotation["labels"], annotation.get("values", {})
        chosen = np.packbits(np.array([label in labels[category] for category, label in self.vocabulary.labels], bool))
        targets = np.array([values.get(name, math.nan) for name in self.vocabulary.value_names], FLOAT)
        facts = annotation.get("duration"), annotation.get("bpm"), annotation.get("key")
        return *facts, chosen.tobytes(), targets.tobytes(), self.score_vector(annotation).tobytes()

    def from_row(self, row: Sequence[Any]) -> Annotation:
        facts = zip(("duration", "bpm", "key"), row[:3], strict=True)
        annotation: Any = {name: fact for name, fact in facts if fact is not None} | {"labels": {}, "scores": {}}
        chosen = np.unpackbits(np.frombuffer(row[3], np.uint8)).tolist()
        targets, scores = np.frombuffer(row[4], FLOAT).tolist(), np.frombuffer(row[5], FLOAT).tolist()
        for category, span in zip(self.vocabulary.categories, self.vocabulary.spans, strict=True):
            by_label = annotation["scores"][category.name] = dict(zip(category.labels, scores[span], strict=True))
            labels = compress(category.labels, chosen[span])
            annotation["labels"][category.name] = sorted(labels, key=by_label.__getitem__, reverse=True)
        named = zip(self.vocabulary.value_names, targets, strict=True)
        if values := {name: value for name, value in named if not math.isnan(value)}:
            annotation["values"] = values
        return annotation


class Index:
    def __init__(self, database: Database) -> None:
        self.database, self.path = database, database.path
        self._recipes: dict[str, int] = {}

    @cached_property
    def journal(self) -> Journal:
        """Knows what we wrote into files, and so which of their tags are the owner's."""
        return Journal(self.path)

    def close(self) -> None:
        self.database.close()
        if journal := vars(self).pop("journal", None):
            journal.close()

    def setting(self, name: str) -> Any:
        return self.database.value("SELECT value FROM settings WHERE name = ?", name)

    def set_setting(self, name: str, value: object) -> None:
        self.database.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    # Files and songs

    def song_with(self, identity: bytes, start: float | None = None, end: float | None = None) -> int:
        """The song of some audio, or of a track in it. One that is new is added."""
        if start is not None:
            identity = hashlib.sha256(identity + f"{start:.3f} {end or 0:.3f}".encode()).digest()[: len(identity)]
        with self.database.transaction():
            known = self.database.value("SELECT id FROM songs WHERE identity = ?", identity)
            return known or self.database.insert("songs", None, identity, None)

    def put_file(self, stamp: Stamp, sheet: int, entries: Mapping[Entry, Mapping[str, Any]]) -> None:
        """Record the songs that a file holds, each with its own tags. With no entries, the file is forgotten."""
        columns = ", ".join((*Stamp._fields, "sheet", *Entry._fields, "missing", *TAGS))
        marks = ", ".join("?" * len(columns.split()))
        upsert = f"""INSERT INTO files ({columns}) VALUES ({marks}) ON CONFLICT (path, track)
            DO UPDATE SET ({columns}) = ({", ".join(f"excluded.{column}" for column in columns.split(", "))})"""
        tracks = json.dumps([entry.track for entry in entries])
        with self.database.transaction():
            others = "DELETE FROM files WHERE path = ? AND track NOT IN (SELECT value FROM json_each(?))"
            self.database.execute(others, stamp.path, tracks)
            for entry, tags in entries.items():
                self.database.execute(upsert, *stamp, sheet, *entry, False, *map(tags.get, TAGS))

    def identity_at(self, path: Path) -> bytes | None:
        """That of a whole file which has not changed since it was last read."""
        statement = """SELECT identity FROM files JOIN songs ON songs.id = song
            WHERE (path, size, modified_ns, changed_ns, track) = (?, ?, ?, ?, 0)"""
        return self.database.value(statement, *stamp) if (stamp := stamp_of(path)) else None

    def paths_with(self, identity: bytes) -> list[Path]:
        return self.paths_of(self.database.value("SELECT id FROM songs WHERE identity = ?", identity))

    def paths_of(self, song: int) -> list[Path]:
        rows = self.database.execute("SELECT path FROM files WHERE song = ? ORDER BY path", song)
        return [as_path(path) for (path,) in rows]

    def rewritten(self, path: Path, identity: bytes) -> None:
        """Note that a file's tags were replaced, which spares the next scan from reading its audio."""
        if self.database.writable and (stamp := stamp_of(path)) and stamp.path in self.paths_with(identity):
            self.put_file(stamp, 0, {Entry(self.song_with(identity)): self.journal.own_tags(stamp.path, identity)})

    def recognise(self, stamp: Stamp, identity: bytes) -> None:
        """Give its identity to a song of format 1, which was known by this stamp or by the digest of this file."""
        database = self.database
        statement = """SELECT song FROM files JOIN songs ON songs.id = song
            WHERE (path, size, modified_ns, changed_ns) = (?, ?, ?, ?) AND identity IS NULL"""
        earlier = database.value(statement, *stamp)
        if not earlier and database.value("SELECT 1 FROM contents WHERE size = ?", stamp.size):
            with suppress(OSError), stamp.path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
                earlier = database.value("SELECT song FROM contents WHERE digest = ?", digest)
        if not earlier:
            return
        with database.transaction():
            database.execute("UPDATE OR IGNORE songs SET identity = ? WHERE id = ?", identity, earlier)
            # Format 1 took two copies with different tags for two songs, which now become one.
            if (song := self.song_with(identity)) != earlier:
                its_results = "song = ? AND model IN (SELECT id FROM models)"
                database.execute("UPDATE files SET song = ? WHERE song = ?", song, earlier)
                database.execute(f"UPDATE OR IGNORE results SET song = ? WHERE {its_results}", song, earlier)
                database.execute(f"DELETE FROM results WHERE {its_results}", earlier)
            database.execute("DELETE FROM contents WHERE song = ?", earlier)

    # Summaries

    def add_summary(
        self, song: int, settings: FeatureSettings, summary: Arrays, duration: float, partial: bool
    ) -> None:
        """Keep each feature set's streams. What was heard of a whole song is never replaced by what was of a part."""
        upsert = """INSERT INTO summaries SELECT ?, id, ?, ? FROM recipes WHERE name = ? ON CONFLICT (song, recipe)
            DO UPDATE SET heard = excluded.heard, streams = excluded.streams WHERE heard IS NOT NULL"""
        with self.database.transaction():
            statement = "UPDATE songs SET duration = ? WHERE id = ? AND (duration IS NULL OR NOT ?)"
            self.database.execute(statement, duration, song, partial)
            for name, recipe in recipes(settings).items():
                streams = {stream: values for stream, values in summary.items() if stream.startswith(STREAMS[name])}
                if streams and name != "waveform":  # The mean of a song's samples says nothing of it.
                    self.database.execute("INSERT OR IGNORE INTO recipes VALUES (NULL, ?)", recipe)
                    self.database.execute(
                        upsert, song, settings.listen_seconds if partial else None, pack(streams), recipe
                    )

    def has_summary(self, settings: FeatureSettings, song: int) -> bool:
        return bool(self.with_summaries(settings, [song]))

    def with_summaries(self, settings: FeatureSettings, songs: Iterable[int]) -> list[int]:
        """Those of the songs for which `summaries` has all of the settings' sets, in order of id."""
        recipe_ids = self._recipe_ids(settings)
        statement = f"""SELECT song FROM summaries WHERE {_usable(recipe_ids)}
            GROUP BY song HAVING count(*) = {len(recipe_ids)}"""
        rows = self.database.execute(statement, json.dumps(list(map(int, songs))), settings.listen_seconds)
        return [song for (song,) in rows]

    def summaries(self, settings: FeatureSettings, songs: Iterable[int]) -> Iterator[Arrays | None]:
        """Each song's streams of all the settings' sets, or None if it lacks a set.

        A summary of the whole song also serves settings that would hear only a part.
        """
        recipe_ids, songs = self._recipe_ids(settings), map(int, songs)
        statement = f"SELECT song, recipe, streams FROM summaries WHERE {_usable(recipe_ids)}"
        while batch := list(islice(songs, SONGS_PER_QUERY)):
            rows = self.database.execute(statement, json.dumps(batch), settings.listen_seconds)
            stored = {(song, recipe): streams for song, recipe, streams in rows}
            for song in batch:
                sets = [stored[song, recipe] for recipe in recipe_ids if (song, recipe) in stored]
                complete = len(sets) == len(recipe_ids)
                yield dict(chain.from_iterable(unpack(streams).items() for streams in sets)) if complete else None

    def duration(self, song: int) -> float:
        return self.database.value("SELECT duration FROM songs WHERE id = ?", song)

    def _recipe_ids(self, settings: FeatureSettings) -> list[int]:
        """It has 0 for a set that was never stored."""
        names = sorted(recipes(settings).values())
        if not all(map(self._recipes.__contains__, names)):
            self._recipes = dict(self.database.execute("SELECT name, id FROM recipes"))
        return [self._recipes.get(name, 0) for name in names]

    # Models and their results

    def add_model(self, identity: str, path: Path, vocabulary: Vocabulary, modified_ns: int | None = None) -> Model:
        statement = """INSERT INTO models VALUES (NULL, ?, ?, ?, ?, (SELECT ifnull(max(used), 0) + 1 FROM models))
            ON CONFLICT (identity) DO UPDATE
            SET path = excluded.path, modified_ns = excluded.modified_ns, used = excluded.used"""
        self.database.execute(statement, identity, path, json.dumps(vocabulary.to_dict()), modified_ns)
        return self._models("identity = ?", identity)[0]

    def models(self) -> list[Model]:
        """Those that have tagged a song, the most recently used last."""
        return self._models("EXISTS (SELECT 1 FROM results WHERE model = models.id)")

    def file_count(self, model: Model) -> int:
        statement = "SELECT count(*) FROM results JOIN files USING (song) WHERE model = ? AND NOT missing"
        return self.database.value(statement, model.id)

    def add_results(self, model: Model, annotations: Mapping[int, Annotation]) -> None:
        """Store what the model said of each song. Of two runs that tag one song at once, the first is kept."""
        rows = ((model.id, song, *model.to_row(annotation)) for song, annotation in annotations.items())
        self.database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def has_result(self, model: Model, song: int) -> bool:
        return bool(self.database.value("SELECT 1 FROM results WHERE model = ? AND song = ?", model.id, song))

    def annotation(self, model: Model, song: int) -> Annotation:
        """It has no `path`, since any number of files may hold the song."""
        return self.annotations(model, [song])[song]

    def annotations(self, model: Model, songs: Sequence[int]) -> dict[int, Annotation]:
        """Of those songs that the model has tagged."""
        statement = "SELECT * FROM results WHERE model = ? AND song IN (SELECT value FROM json_each(?))"
        rows = self.database.execute(statement, model.id, json.dumps(list(map(int, songs))))
        return {song: model.from_row(row) for _, song, *row in rows}

    def _models(self, condition: str, *values: object) -> list[Model]:
        rows = self.database.execute(f"SELECT * FROM models WHERE {condition} ORDER BY used", *values)
        return [
            Model(id, identity, as_path(path), Vocabulary.from_dict(json.loads(vocabulary)), modified_ns)
            for id, identity, path, vocabulary, modified_ns, _ in rows
        ]


def _usable(recipe_ids: Sequence[int]) -> str:
    """A condition on summaries. Its parameters are a JSON list of songs, and the seconds that do in place of all."""
    recipe = f"recipe IN ({', '.join(map(str, recipe_ids))})"
    return f"song IN (SELECT value FROM json_each(?)) AND {recipe} AND (heard IS NULL OR heard = ?)"
