"""Correcting songs, and learning the library's own model from the corrections and the files' tags."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.io.progress import track
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.collection import Collection
from collannot_torch.library.index import Index, Model
from collannot_torch.library.match import Places
from collannot_torch.library.model_file import ModelFile
from collannot_torch.library.scan import Found, Scan
from collannot_torch.library.tagging import SONGS_AT_ONCE, IndexedRun, Tally
from collannot_torch.library.teaching.corrections import Corrections, Fields, read_fields
from collannot_torch.library.teaching.evidence import Evidence
from collannot_torch.library.teaching.examples import Examples, gather
from collannot_torch.library.teaching.learning import Doubt, Lesson, find_doubts, fit, lesson_of

if TYPE_CHECKING:
    from collannot_torch.inference.decision import Reason

logger = logging.getLogger(__name__)


def own_model_path(index: Path) -> Path:
    return index.with_name(f"model-for-{index.stem}.safetensors")


class Teacher:
    """`Library` documents these acts. Files that cannot be read are logged, and counted in `tally`."""

    def __init__(self, index: Index, corrections: Corrections, tally: Tally) -> None:
        self._index, self._corrections, self._tally = index, corrections, tally

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep other runs from replacing the own model, which would drop the results of this run's."""
        from filelock import FileLock, Timeout

        lock = FileLock(own_model_path(self._index.path).with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            logger.warning("Waiting for another run, which is learning.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def correct(self, places: Places, fields: Fields, vocabulary: Vocabulary, model_file: ModelFile | None) -> int:
        """Without a `model_file`, songs are neither tagged nor inferred again."""
        known = {category.name for category in vocabulary.categories} | {"bpm", "key", *vocabulary.value_names}
        own = tuple(Category(field, (), 0, 0) for field in self._corrections.by_field() if field not in known)
        checked = read_fields(fields, replace(vocabulary, categories=vocabulary.categories + own))
        files = self._refresh(model_file, places.paths) if model_file else list(Scan(self._index, places.paths))
        songs = list(dict.fromkeys(entry.song for file in files for entry in places.meant(file.path, file.entries)))
        if not songs:
            raise CollannotError("there is no song to correct among these files")
        statement = "SELECT identity FROM songs WHERE id IN (SELECT value FROM json_each(?))"
        self._corrections.add((row[0] for row in self._index.database.execute(statement, json.dumps(songs))), checked)
        if model_file:
            self._infer(model_file, songs)
        return len(songs)

    def corrections(self, places: Places) -> list[dict[str, Any]]:
        corrected = self._corrections.by_song(self._index)
        songs = set().union(*corrected.values())
        if places.paths:
            files = Scan(self._index, places.paths)
            songs &= {entry.song for file in files for entry in places.meant(file.path, file.entries)}
        statement = """SELECT song, id, path, nullif(track, 0), start, coalesce(end, start + duration)
            FROM files JOIN (SELECT id AS song, duration FROM songs) USING (song)
            WHERE song IN (SELECT value FROM json_each(?)) ORDER BY missing, path, track"""
        listed = []
        for song, number, path, *stretch in self._index.database.execute(statement, json.dumps(list(songs))):
            if song in songs:
                songs.remove(song)
                about = {"path": os.fsdecode(path), "file_id": number}
                about |= dict(zip(("track", "start", "end"), stretch, strict=True)) if stretch[0] else {}
                values = ((field, values[song]) for field, values in sorted(corrected.items()) if song in values)
                listed += [about | {"field": f, "value": list(v) if isinstance(v, tuple) else v} for f, v in values]
        return listed

    def explain(self, places: Places, model_file: ModelFile) -> "list[Reason]":
        import torch

        files = Scan(self._index, places.paths)
        songs = [(file, entry) for file in files for entry in places.meant(file.path, file.entries)]
        if len(songs) != 1:
            raise CollannotError("name one song to explain: an audio file, or one track of it")
        [(file, entry)] = songs
        known = Evidence(self._index, self._corrections).known([entry.song], model_file.vocabulary)[entry.song]
        [summary] = self._index.summaries(model_file.settings, [entry.song])
        if not (summary and model_file.summaries_suffice):
            return model_file.tagger.explain(file.stretch(entry), known)
        return model_file.tagger.explain({name: torch.tensor(steps).float() for name, steps in summary.items()}, known)

    def learn(self, base: ModelFile, folders: Sequence[str], fields: Sequence[str] | None) -> Lesson:
        songs, examples = self._examples(base, folders, fields)
        learnt = fit(songs, base, examples)
        lesson, path = lesson_of(learnt, examples), own_model_path(self._index.path)
        draft = path.with_suffix(f".{os.getpid()}.partial")
        try:
            # The new model takes the old one's place only when searches can use it.
            learnt.tagger.save(draft)
            del learnt
            model_file = ModelFile(draft)
            self.tag_stored(model_file)
            self._index.add_model(model_file.identity, path.resolve(), model_file.vocabulary, model_file.modified_ns)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        self.tag_stored(ModelFile(path), only_new=True)  # Another run may have added songs meanwhile.
        self._drop_own_results(but=model_file.identity)
        self._index.set_setting("lessons", json.dumps([*self.lessons(), lesson]))
        return lesson

    def lessons(self) -> list[Lesson]:
        return json.loads(self._index.setting("lessons") or "[]")

    def forget(self, base: ModelFile) -> None:
        """Give the songs that only the own model has tagged to the one that it started from, and remove it."""
        self.tag_stored(base)
        own_model_path(self._index.path).unlink()
        self._drop_own_results()

    def doubts(self, base: ModelFile, limit: int | None, fields: Sequence[str] | None) -> list[Doubt]:
        songs, examples = self._examples(base, (), fields)
        return find_doubts(songs, base, examples, limit)

    def _refresh(self, model_file: ModelFile, inputs: Sequence[str], summaries: bool = False) -> list[Found]:
        """Tag what is new or changed among the inputs, and return their files."""
        evidence = Evidence(self._index, self._corrections)
        run = IndexedRun(self._index, model_file, inputs, self._tally, summaries=summaries, evidence=evidence)
        for song in run:
            if "error" in song:
                logger.warning(f"{song['path']}: {song['error']}")
        return run.scan.files

    def tag_stored(self, model_file: ModelFile, *, only_new: bool = False) -> None:
        """Tag every song that has a summary for the model, or only those for which it has no result."""
        statement = """SELECT id FROM songs
            WHERE NOT (? AND EXISTS (SELECT 1 FROM results WHERE model = ? AND song = songs.id))"""
        rows = self._index.database.execute(statement, only_new, self._model(model_file).id)
        if songs := self._index.with_summaries(model_file.settings, (song for (song,) in rows)):
            self._infer(model_file, songs)

    def _infer(self, model_file: ModelFile, songs: list[int]) -> None:
        model, evidence = self._model(model_file), Evidence(self._index, self._corrections)
        for start in track(range(0, len(songs), SONGS_AT_ONCE), "Tagging"):
            evidence.apply(model, model_file, songs[start : start + SONGS_AT_ONCE], add=True)

    def catch_up(self, model_file: ModelFile, folders: Sequence[str] = ()) -> None:
        """Add the files of some folders, read all tags that have changed, and listen to songs that lack a summary."""
        database, inside = self._index.database, tuple(f"{Path(folder).resolve()}{os.sep}" for folder in folders)
        known = (os.fsdecode(path) for (path,) in database.execute("SELECT DISTINCT path FROM files WHERE NOT missing"))
        paths = [*folders, *filter(os.path.isfile, (path for path in known if not path.startswith(inside)))]
        tagged = database.execute("SELECT song FROM results WHERE model = ?", self._model(model_file).id)
        ready = set(self._index.with_summaries(model_file.with_fingerprint(), [song for (song,) in tagged]))
        files = Scan(self._index, paths)
        if new := [file.path for file in files if file.error or not ready.issuperset(e.song for e in file.entries)]:
            self._refresh(model_file, new, summaries=True)

    def _examples(
        self, base: ModelFile, folders: Sequence[str], fields: Sequence[str] | None
    ) -> tuple[Collection, list[Examples]]:
        """Files are looked at again first, since the owner may have edited their tags."""
        if not base.summaries_suffice:
            raise CollannotError(
                f"{base.path} needs more of a song than the index keeps; start from a ready-made model"
            )
        self.catch_up(base, folders)
        if not len(songs := Collection(self._index, self._model(base), self._corrections)):
            raise CollannotError(f"the index {self._index.path} has no songs; name a folder of music")
        rows = songs.rows_below(folders) if folders else np.arange(len(songs))
        return songs, gather(songs, rows, fields)

    def _model(self, model_file: ModelFile) -> Model:
        return self._index.add_model(
            model_file.identity, model_file.path, model_file.vocabulary, model_file.modified_ns
        )

    def _drop_own_results(self, but: str = "") -> None:
        """Earlier own models, and the drafts of runs that were killed, are of no more use."""
        path = own_model_path(self._index.path).resolve()
        for model in self._index.models():
            if model.identity != but and (model.path == path or model.path.suffix == ".partial"):
                self._index.database.execute("DELETE FROM results WHERE model = ?", model.id)
