"""The abilities of the `tag`, `search`, `similar` and `report` commands, from Python."""

import os
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Self, cast

import numpy as np

from collannot_torch.audio.files import Inputs, is_features, listed
from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.database import Database, as_path, default_index
from collannot_torch.library.index import FLOAT, Entry, Index, Model
from collannot_torch.library.match import Match
from collannot_torch.library.model_file import ModelFile, is_superseded, most_used_model
from collannot_torch.library.ranking import fit_to_songs, fit_to_words
from collannot_torch.library.report import select_files, title_for, write_report
from collannot_torch.library.scan import Found, Scan
from collannot_torch.library.tagging import IndexedRun, Tally, counted, placed, within_bpm_range
from collannot_torch.library.writing import Edit, Writer


class Library:
    """A music collection, and what has been said of it.

    >>> library = Library()
    >>> library.tag("Music")
    >>> write_playlist(library.search("jazz female -fast"), "evening.m3u")
    """

    def __init__(
        self, index: str | Path | None = None, model: str | Path | None = None, *, trust_remote_code: bool = False
    ) -> None:
        """Without a `model`, tagging uses the default one, and searching the one that has tagged the most files."""
        self.path = Path(index or default_index())
        self.tally: Tally = Counter()
        """How many songs the latest run has found `tagged`, `unchanged`, `moved`, `failed` or `gone`."""
        self._requested, self._trust_remote_code = model, trust_remote_code
        self._scans: list[Scan] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if index := vars(self).pop("index", None):
            index.close()

    @cached_property
    def index(self) -> Index:
        return Index(Database(self.path))

    @cached_property
    def model_file(self) -> ModelFile:
        return ModelFile(self._requested or "default", self._trust_remote_code)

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
                run = IndexedRun(
                    index, model_file, list(group), self.tally, given=by_path, beats=beats, cluster=cluster
                )
                runs.append(run)
                self._scans.append(run.scan)
        vocabulary = self.model_file.vocabulary
        return (within_bpm_range(song, bpm_range, vocabulary) if bpm_range else song for run in runs for song in run)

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
        return Writer(self.index, overwrite=overwrite, dry_run=dry_run, fields=fields, inputs=inputs)

    def undo(self, inputs: Inputs = (), *, dry_run: bool = False, skip_failed: bool = False) -> list[Edit]:
        """Take back the latest `write`, or the latest within `inputs`. Fields that were edited since then stay."""
        return self.writer(dry_run=dry_run).undo([Path(path).resolve() for path in listed(inputs)], skip_failed)

    def search(self, words: str | Iterable[str], limit: int | None = 20) -> list[Match]:
        """The songs most likely to be all of `words`. Each is a label or `category.label`; `-word` turns one round."""
        model = self.searched_model()
        songs, scores = self._scores(model)
        fit = fit_to_words(scores, model.vocabulary, words.split() if isinstance(words, str) else list(words))
        return list(islice(self._ranked(model, songs, fit), limit))

    def similar(self, examples: Inputs, limit: int | None = 20) -> list[Match]:
        """The songs whose scores are nearest to those of `examples`, which need not be in the index."""
        model = self.searched_model()
        annotations = self._examples(model, listed(examples))
        songs, scores = self._scores(model)
        fit = fit_to_songs(scores, np.array([model.score_vector(annotation) for annotation in annotations]))
        own = {os.path.realpath(annotation["path"]) for annotation in annotations}
        return list(islice((match for match in self._ranked(model, songs, fit) if match["path"] not in own), limit))

    def songs(self) -> list[Match]:
        """Every tagged file that is on the disk now, in the order of their paths."""
        model = self.searched_model()
        matches = (match for song in self._scores(model)[0] for match in self._matches(model, song))
        return sorted(matches, key=lambda match: match["path"])

    def report(self, path: str | Path, folders: Inputs = ()) -> int:
        """Write a web page to browse and play the songs, or those in `folders`. Returns how many it shows."""
        model, folders = self.searched_model(), listed(folders)
        songs = self.songs()
        files = select_files({song["path"]: 0 for song in songs}, folders)
        write_report((song for song in songs if song["path"] in files), model.vocabulary, path, title_for(folders))
        return len(files)

    @property
    def vocabulary(self) -> Vocabulary:
        """The labels that can be searched for."""
        return self.searched_model().vocabulary

    def searched_model(self) -> Model:
        models = self.index.models() if self.path.exists() else []
        if self._requested:
            models = [model for model in models if model.identity == self.model_file.identity]
        if not models:
            by = f" by {self._requested}" if self._requested else ""
            raise CollannotError(f"the index {self.path} has no songs tagged{by}; tag a folder first")
        return models[0] if self._requested else most_used_model(self.index)

    def _scores(self, model: Model) -> tuple[list[int], np.ndarray]:
        rows = self.index.database.execute("SELECT song, scores FROM results WHERE model = ? ORDER BY song", model.id)
        scores = np.frombuffer(b"".join(row for _, row in rows), FLOAT).reshape(len(rows), -1)
        return [song for song, _ in rows], scores.astype(float)

    def _ranked(self, model: Model, songs: list[int], fit: np.ndarray) -> Iterator[Match]:
        for row in np.argsort(-fit, kind="stable"):
            for match in self._matches(model, songs[row]):
                yield match | {"fit": float(fit[row])}

    def _matches(self, model: Model, song: int) -> Iterator[Match]:
        statement = "SELECT path, title, artist, album, song, track, start, end FROM files WHERE song = ? ORDER BY path"
        for path, title, artist, album, *entry in self.index.database.execute(statement, song):
            if as_path(path).is_file():
                names = {"title": title, "artist": artist, "album": album}
                about = placed(self.index.annotation(model, song), os.fsdecode(path), Entry(*entry))
                yield cast(Match, {**about, **{name: text for name, text in names.items() if text}})

    def _examples(self, model: Model, inputs: list[str]) -> list[Annotation]:
        annotations, new = [], []
        for found in Scan(self.index, inputs).files:
            if found.entries and self.index.has_result(model, found.entries[0].song):
                annotations.append(Annotation(path=found.path) | self.index.annotation(model, found.entries[0].song))
            else:
                new.append(found.path)
        if new:
            if is_superseded(model):
                raise CollannotError(f"{model.path} has changed since it tagged the library; tag the library again")
            annotations += Library(self.path, model.path).stream(new, remember=False)
        if failed := next((annotation for annotation in annotations if "error" in annotation), None):
            raise AudioError(f"{failed['path']}: {failed['error']}")
        if not annotations:
            raise CollannotError("name at least one audio file as an example")
        return annotations
