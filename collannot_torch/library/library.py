"""The abilities of the commands that work on a music collection, from Python."""

import json
import os
from collections import Counter, deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from collannot_torch.audio.files import Inputs, is_features, listed, stamp_of
from collannot_torch.errors import CollannotError
from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.collection import Collection
from collannot_torch.library.database import Database, as_path, default_index
from collannot_torch.library.index import Index, Model
from collannot_torch.library.match import Match, Places, Songs
from collannot_torch.library.model_file import ModelFile, is_superseded, most_used_model
from collannot_torch.library.scan import Found, Scan
from collannot_torch.library.search.duplicates import Duplicates
from collannot_torch.library.search.finder import Finder
from collannot_torch.library.search.playlist import Playlist
from collannot_torch.library.search.similarity import Sounds
from collannot_torch.library.tagging import IndexedRun, Tally, counted, within_bpm_range
from collannot_torch.library.teaching.corrections import Corrections, Fields
from collannot_torch.library.teaching.evidence import Evidence
from collannot_torch.library.teaching.learning import Doubt, Lesson
from collannot_torch.library.teaching.review import Question, questions
from collannot_torch.library.teaching.teacher import Teacher, own_model_path
from collannot_torch.library.web import write_report
from collannot_torch.library.writing import Edit, Writer
from collannot_torch.library.writing.fields import check_fields

if TYPE_CHECKING:
    from collannot_torch.inference.decision import Reason

MANY_SONGS = 1000
"""A run that tags this many songs also prepares `similar`, which would otherwise keep its first user waiting."""


class Library:
    """A music collection, and what has been said of it.

    >>> library = Library()
    >>> library.tag("Music")
    >>> write_playlist(library.search("jazz female -fast", playlist=Playlist()), "evening.m3u")
    """

    def __init__(
        self, index: str | Path | None = None, model: str | Path | None = None, *, trust_remote_code: bool = False
    ) -> None:
        """Without a `model`, the one that `learn` made is used.

        Until there is one, tagging uses `default`, and all else the model that has tagged the most files.
        """
        self.path = Path(index or default_index())
        self.tally: Tally = Counter()
        """How many songs the latest run has found `tagged`, `unchanged`, `moved`, `failed` or `gone`."""
        self._requested, self._trust_remote_code = model, trust_remote_code
        self._scans: list[Scan] = []
        self._corrections = Corrections(self.path)
        self._model_files: dict[Path, ModelFile] = {}
        self._latest: Finder | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._latest = None
        if index := vars(self).pop("index", None):
            index.close()

    @cached_property
    def index(self) -> Index:
        return Index(Database(self.path))

    @property
    def own_model(self) -> Path | None:
        """The model file that `learn` made, if there is one."""
        return path if (path := own_model_path(self.path)).exists() else None

    @property
    def model_file(self) -> ModelFile:
        """The model that tags."""
        return self._load(self._requested or self.own_model or "default")

    @property
    def folders(self) -> list[Path]:
        """The folders that have been tagged."""
        return list(map(Path, json.loads(self.index.setting("folders") or "[]")))

    def tag(self, inputs: Inputs) -> list[Annotation]:
        """Annotate audio files and folders. Only songs that the index does not know are listened to."""
        return list(self.stream(inputs))

    def stream(
        self,
        inputs: Inputs,
        *,
        given: Mapping[str, dict[str, list[str]]] | None = None,
        beats: bool = False,
        bpm_range: tuple[float, float] | None = None,
        cluster: str | None = None,
        remember: bool = True,
    ) -> Generator[Annotation, None, None]:
        """Annotations in input order, each as soon as it is ready. Closing the generator stops the work.

        Tempi are doubled or halved into `bpm_range`, after they are stored. Results are neither read nor stored with
        `given` or `beats`, and the index is not used at all for an `.npz` or without `remember`.
        """
        self.tally, self._scans = Counter(), []
        by_path = None if given is None else {os.path.realpath(song): known for song, known in given.items()}
        runs: list[Iterable[Annotation]] = []
        for are_features, group in groupby(listed(inputs), is_features):
            if are_features:
                runs.append(counted(self.model_file.tagger.stream(list(group), given=given), self.tally))
            else:
                model_file, index = self.model_file, self.index if remember else Index(Database(self.path, False))
                paths, evidence = list(group), Evidence(index, self._corrections)
                if remember and given is None and not beats:
                    self._note_folders(paths)
                run = IndexedRun(
                    index, model_file, paths, self.tally, given=by_path, beats=beats, cluster=cluster, evidence=evidence
                )
                runs.append(run)
                self._scans.append(run.scan)
        tagging = self.model_file
        vocabulary = tagging.vocabulary

        def songs() -> Generator[Annotation, None, None]:
            for run in runs:
                yield from (within_bpm_range(song, bpm_range, vocabulary) if bpm_range else song for song in run)
            if remember and self._scans and self.index.database.writable:
                self._share_songs(tagging)
            if remember and self._scans and self.tally["tagged"] >= MANY_SONGS:
                Sounds(self.index, self.model_file.settings).place_all()

        return songs()

    def streams_tracks(self) -> bool:
        """Whether the latest `stream` has tracks of a cue sheet among its songs. It can be asked before the first."""
        return any(scan.has_tracks() for scan in self._scans)

    def listen(self, inputs: Inputs) -> list[Found]:
        """Tag the inputs, also compute the summaries that the index lacks, and return each file with its songs."""
        self.tally = Counter()
        run = IndexedRun(self.index, self.model_file, listed(inputs), self.tally, summaries=True)
        deque(run, maxlen=0)
        return run.scan.files

    def write(
        self,
        annotations: Iterable[Annotation],
        *,
        overwrite: bool = False,
        dry_run: bool = False,
        fields: Sequence[str] | None = None,
    ) -> list[Edit]:
        """Store annotations in their files' own tags, or only in `fields`. Only `overwrite` replaces a value."""
        songs = [annotation for annotation in annotations if "error" not in annotation]
        writer = self.writer(overwrite=overwrite, dry_run=dry_run, fields=fields)
        edits = [writer.write(song) for song in songs]
        writer.finish()
        return edits

    def writer(
        self,
        *,
        overwrite: bool = False,
        dry_run: bool = False,
        fields: Sequence[str] | None = None,
        inputs: Sequence[str] = (),
    ) -> Writer:
        """`write`, one file at a time."""
        if fields is not None:
            own = (Category(field, (), 0, 0) for field in self._corrections.by_field())
            check_fields(fields, replace(known := self.model_file.vocabulary, categories=(*known.categories, *own)))
        return Writer(self.index, overwrite=overwrite, dry_run=dry_run, fields=fields, inputs=inputs)

    def undo(self, inputs: Inputs = (), *, dry_run: bool = False, skip_failed: bool = False) -> list[Edit]:
        """Take back the latest `write`, or the latest within `inputs`. Fields that were edited since then stay."""
        return self.writer(dry_run=dry_run).undo([Path(path).resolve() for path in listed(inputs)], skip_failed)

    def search(
        self, words: str | Iterable[str], limit: int | None = 20, *, playlist: Playlist | None = None
    ) -> list[Match]:
        """The songs that best fit a query, which is one text or a command's arguments.

        Labels only rank, so the list may end in poor matches. With `playlist` it has none, and keeps those rules.
        """
        return self._finder.search(words, limit, playlist)

    def similar(
        self,
        examples: Songs,
        limit: int | None = 20,
        *,
        where: str | None = None,
        to: Songs | None = None,
        playlist: Playlist | None = None,
    ) -> list[Match]:
        """The songs that sound most like `examples`, which need not be in the index, and match the query `where`.

        With `to`, they lead in small steps from the examples to that song, and `fit` is each one's to the one before.
        """
        return self._finder.similar(examples, limit, where, to, playlist)

    def songs(self) -> list[Match]:
        """Every tagged file that is on the disk now, in the order of their paths."""
        songs = self.collection
        return [songs.match(row) for row in range(len(songs)) if songs.is_on_disk(row)]

    def duplicates(self) -> list[Duplicates]:
        """The groups of files that hold one recording, whatever their codecs, gain and trimmed ends."""
        self.searched_model()  # An empty library is an error.
        if self.index.database.writable:
            self._teacher().catch_up(self.searched_file or self._base())
        return self._finder.copies.groups()

    def correct(self, songs: Songs, fields: Fields) -> int:
        """Set labels, values, the BPM or the key of songs, and return how many. It is on the disk on return.

        An empty list says that a song has none, and None takes a correction back. New words and categories are taken.
        """
        model_file = self.searched_file
        vocabulary = (model_file or self.searched_model()).vocabulary
        return self._teacher().correct(Places.of(songs, self.index), fields, vocabulary, model_file)

    def corrections(self, songs: Songs = ()) -> list[dict[str, Any]]:
        """The `path`, `field` and `value` of every correction, or of those of some songs."""
        return self._teacher().corrections(Places.of(songs, self.index))

    def known(self, path: str | Path) -> dict[str, list[str]]:
        """The model's categories that the owner's answers settle for a file, as `Tagger.explain` takes them."""
        if not self.path.exists() or not (entries := Scan(self.index, [str(path)]).files[0].entries) or entries[1:]:
            return {}
        song = entries[0].song
        return Evidence(self.index, self._corrections).known([song], self.model_file.vocabulary)[song]

    def explain(self, song: str | Path | int) -> "list[Reason]":
        """What spoke for and against each label of one file or track, with the owner's answers as evidence."""
        return self._teacher().explain(Places.of(song, self.index), self.searched_file or self._base())

    def learn(self, folders: Inputs = (), *, fields: Sequence[str] | None = None) -> Lesson:
        """Extend the ready-made model by the words of the owner's tags and corrections, and make it the library's own.

        It learns from all songs or from those in `folders`, and all of the owner's categories or those in `fields`.
        """
        paths, teacher = Places.of(listed(folders), self.index).paths, self._teacher()
        self._note_folders(paths)
        with teacher.turn():
            lesson = teacher.learn(base := self._base(), paths, fields)
            self.index.set_setting("base", base.path)
        self._requested = None
        return lesson

    def lessons(self) -> list[Lesson]:
        """What every run of `learn` has reported, the oldest first."""
        return self._teacher().lessons()

    def forget(self) -> bool:
        """Go back to the model that `learn` started from, and return whether there was another. Corrections stay."""
        with (teacher := self._teacher()).turn():
            if had_one := self.own_model is not None:
                teacher.forget(self._base())
        return had_one

    def doubts(self, limit: int | None = None, *, fields: Sequence[str] | None = None) -> list[Doubt]:
        """The songs whose own tag disagrees with a model that did not see their artist, the likeliest error first."""
        return self._teacher().doubts(self._base(), limit, fields)

    def review(self, category: str = "genre", limit: int = 20, *, skip: Iterable[int] = ()) -> list[Question]:
        """The songs whose labels in a category would teach `learn` the most, without those whose ids are in `skip`."""
        return questions(self._finder.songs, self._finder.vectors, category, limit, list(skip))

    def report(self, path: str | Path, folders: Inputs = ()) -> int:
        """Write a web page to browse and play the songs, or those in `folders`. Returns how many it shows."""
        finder = self._finder
        return write_report(finder.songs, finder.vectors, Path(path), listed(folders))

    @property
    def collection(self) -> Collection:
        """All songs in columns. It is read again when this or another process has changed something."""
        return self._finder.songs

    @property
    def vectors(self) -> np.ndarray:
        """`(rows of collection, dims)` at unit length. `similar` ranks by their products."""
        return self._finder.vectors

    @property
    def vocabulary(self) -> Vocabulary:
        """The labels that can be searched for: the model's and the owner's."""
        return self.collection.vocabulary

    @property
    def searched_file(self) -> ModelFile | None:
        """The file of the model whose tags are searched, unless it is gone or holds another model by now."""
        if self._requested or self.own_model or not self.index.models():
            return self.model_file
        with suppress(CollannotError):
            return None if is_superseded(model := self.searched_model()) else self._load(model.path)
        return None

    def searched_model(self) -> Model:
        models = self.index.models() if self.path.exists() else []
        if self._requested or self.own_model:
            named = [model for model in models if model.identity == self.model_file.identity]
            if named:
                return named[0]
        if self._requested or not models:
            by = f" by {self._requested}" if self._requested else ""
            raise CollannotError(f"the index {self.path} has no songs tagged{by}; tag a folder first")
        return most_used_model(self.index)

    @property
    def _finder(self) -> Finder:
        if not (self._latest and self._latest.songs.is_current):
            model, model_file = self.searched_model(), None
            with suppress(CollannotError):
                model_file = self._load(model.path)
            self._latest = Finder(Collection(self.index, model, self._corrections), model_file)
        return self._latest

    def _teacher(self) -> Teacher:
        self.tally = Counter()
        return Teacher(self.index, self._corrections, self.tally)

    def _load(self, name: str | Path) -> ModelFile:
        """A model stays loaded for as long as its file does not change."""
        known = self._model_files.get(Path(name))
        if not known or known.modified_ns != getattr(stamp_of(known.path), "modified_ns", None):
            known = self._model_files[Path(name)] = ModelFile(name, self._trust_remote_code)
        return known

    def _base(self) -> ModelFile:
        """The model that `learn` starts from."""
        if self._requested and self.model_file.path != own_model_path(self.path).resolve():
            return self.model_file
        if self.own_model:
            path = as_path(self.index.setting("base") or b"default")
        else:
            path = self.searched_model().path if self.index.models() else Path("default")
        # A ready-made model is found by its name, wherever this release has put it.
        return self._load(path.stem if path.parent.name == "ready_made" else path if path.is_file() else "default")

    def _share_songs(self, tagging: ModelFile) -> None:
        """Searches use the own model, so it also tags what another has, or one that `learn` or `forget` replaced."""
        with suppress(CollannotError):  # An own model that is out of date must not fail a run with another.
            was_own = tagging.path == own_model_path(self.path).resolve()
            searched = self._load(self.own_model) if self.own_model else self._base() if was_own else tagging
            if searched.identity != tagging.identity:
                Teacher(self.index, self._corrections, self.tally).tag_stored(searched, only_new=True)

    def _note_folders(self, inputs: Sequence[str]) -> None:
        known = self.folders
        new = [Path(path).resolve() for path in filter(os.path.isdir, inputs)]
        if new := [folder for folder in new if not any(map(folder.is_relative_to, known))]:
            self.index.set_setting("folders", json.dumps(list(map(str, known + new))))
