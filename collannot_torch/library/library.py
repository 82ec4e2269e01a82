"""The abilities of the `tag`, `search`, `similar` and `report` commands, from Python."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Self, cast

import numpy as np

from collannot_torch.audio.files import Inputs, is_features, listed
from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.database import Database, default_index
from collannot_torch.library.index import Index, Model
from collannot_torch.library.match import Match
from collannot_torch.library.model_file import ModelFile
from collannot_torch.library.ranking import fit_to_songs, fit_to_words
from collannot_torch.library.report import select_files, title_for, write_report
from collannot_torch.library.scan import Scan
from collannot_torch.library.tagging import IndexedRun, Tally, counted
from collannot_torch.library.writing import Edit, Writer

logger = logging.getLogger(__name__)


class Library:
    """A music collection, and what has been said of it.

    >>> library = Library()
    >>> library.tag("Music")
    >>> write_playlist(library.search("jazz female -fast"), "evening.m3u")
    """

    def __init__(self, index: str | Path | None = None, model: str | Path | None = None) -> None:
        """Without a `model`, tagging uses the default one, and searching the one that has tagged the most files."""
        self.path = Path(index or default_index())
        self.tally: Tally = Counter()
        """How many files the latest run has found `tagged`, `unchanged`, `moved`, `failed` or `gone`."""
        self._requested = model

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if index := vars(self).pop("index", None):
            index.database.close()

    @cached_property
    def index(self) -> Index:
        return Index(Database(self.path))

    @cached_property
    def model_file(self) -> ModelFile:
        return ModelFile(self._requested or "default")

    def tag(self, inputs: Inputs) -> list[Annotation]:
        """Annotate audio files and folders. Only files that are new to the index or have changed are analysed."""
        return list(self.stream(inputs))

    def stream(
        self,
        inputs: Inputs,
        *,
        given: Mapping[str, dict[str, list[str]]] | None = None,
        beats: bool = False,
        cluster: str | None = None,
        remember: bool = True,
    ) -> Iterator[Annotation]:
        """Annotations in input order, each as soon as it is ready.

        The index is neither read nor changed for an `.npz`, with `given` or `beats`, or without `remember`.
        """
        self.tally = Counter()
        runs: list[Iterable[Annotation]] = []
        for are_features, group in groupby(listed(inputs), is_features):
            paths = list(group)
            if are_features or given is not None or beats or not remember:
                fresh = self.model_file.tagger.stream(paths, given=given, beats=beats, cluster=cluster)
                runs.append(counted(fresh, self.tally))
            else:
                runs.append(IndexedRun(self.index, self.model_file, paths, cluster, self.tally))
        return chain.from_iterable(runs)

    def write(self, annotations: Iterable[Annotation], *, overwrite: bool = False, dry_run: bool = False) -> list[Edit]:
        """Store annotations in their files' own tags. Only empty fields are filled, unless `overwrite` is set."""
        writer = self.writer(overwrite=overwrite, dry_run=dry_run)
        edits = [writer.write(annotation) for annotation in annotations if "error" not in annotation]
        writer.finish()
        return edits

    def writer(self, *, overwrite: bool = False, dry_run: bool = False) -> Writer:
        """`write`, one file at a time."""
        return Writer(self.index, overwrite=overwrite, dry_run=dry_run)

    def undo(self, inputs: Inputs = (), *, dry_run: bool = False) -> list[Edit]:
        """Take back the latest `write`, or the latest within `inputs`. Fields that were edited since then stay."""
        paths = listed(inputs)
        Scan(self.index, paths)  # Finds the files that have moved since.
        return self.writer(dry_run=dry_run).undo([Path(path).resolve() for path in paths])

    def search(self, words: str | Iterable[str], limit: int | None = 20) -> list[Match]:
        """The songs most likely to be all of `words`. Each is a label or `category.label`; `-word` turns one round."""
        model = self.searched_model()
        songs, scores = self.index.scores(model)
        fit = fit_to_words(scores, model.vocabulary, words.split() if isinstance(words, str) else list(words))
        return list(islice(self._ranked(model, songs, fit), limit))

    def similar(self, examples: Inputs, limit: int | None = 20) -> list[Match]:
        """The songs whose scores are nearest to those of `examples`, which need not be in the index."""
        model = self.searched_model()
        annotations = self._examples(model, listed(examples))
        songs, scores = self.index.scores(model)
        fit = fit_to_songs(scores, np.array([model.score_vector(annotation) for annotation in annotations]))
        own = {os.path.realpath(annotation["path"]) for annotation in annotations}
        return list(islice((match for match in self._ranked(model, songs, fit) if match["path"] not in own), limit))

    def songs(self) -> list[Match]:
        """Every tagged file that is on the disk now, in the order of their paths."""
        model = self.searched_model()
        matches = (match for song in self.index.scores(model)[0] for match in self._matches(model, song))
        return sorted(matches, key=lambda match: match["path"])

    def report(self, path: str | Path, folders: Inputs = ()) -> int:
        """Write a web page to browse and play the songs, or those in `folders`. Returns how many it shows."""
        model, folders = self.searched_model(), listed(folders)
        files = select_files(self.index.files(model), folders)
        matches = (self._match(model, song, file) for file, song in files.items())
        write_report(matches, model.vocabulary, path, title_for(folders))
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
            raise CollannotError(f"the index {self.path} has no songs tagged{by}; run `collannot tag FOLDER` first")
        if len(models) == 1:
            return models[0]
        model = max(reversed(models), key=self.index.file_count)
        logger.info(f"Using the tags of {model.path.name}, which has tagged the most. --model chooses another.")
        return model

    def _ranked(self, model: Model, songs: list[int], fit: np.ndarray) -> Iterator[Match]:
        for row in np.argsort(-fit, kind="stable"):
            for match in self._matches(model, songs[row]):
                yield match | {"fit": float(fit[row])}

    def _matches(self, model: Model, song: int) -> Iterator[Match]:
        for path in filter(os.path.isfile, self.index.paths_of(song)):
            yield self._match(model, song, str(path))

    def _match(self, model: Model, song: int, path: str) -> Match:
        return cast(Match, {**self.index.annotation(model, song, path), **self.index.credits(song)})

    def _examples(self, model: Model, inputs: list[str]) -> list[Annotation]:
        annotations, new = [], []
        for found in Scan(self.index, inputs).files:
            if found.song and self.index.has_result(model, found.song):
                annotations.append(self.index.annotation(model, found.song, found.path))
            else:
                new.append(found.path)
        if new:
            model_file = self.model_file if self._requested else ModelFile(model.path)
            if model_file.identity != model.identity:
                raise CollannotError(f"{model.path} has changed since it tagged the library; tag the library again")
            annotations += model_file.tagger.stream(new)
        if failed := next((annotation for annotation in annotations if "error" in annotation), None):
            raise AudioError(f"{failed['path']}: {failed['error']}")
        if not annotations:
            raise CollannotError("name at least one audio file as an example")
        return annotations
