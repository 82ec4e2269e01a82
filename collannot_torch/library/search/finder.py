"""Searches over one state of the library: by query, by sound, and for copies."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import cached_property

import numpy as np

from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.library.collection import Collection
from collannot_torch.library.database import Database
from collannot_torch.library.index import Index
from collannot_torch.library.match import Match, Places, Songs
from collannot_torch.library.model_file import ModelFile, is_superseded
from collannot_torch.library.scan import Scan
from collannot_torch.library.search.duplicates import Copies
from collannot_torch.library.search.playlist import Playlist, Selection
from collannot_torch.library.search.query import All
from collannot_torch.library.search.ranking import Fit, best_first, complaint, evaluate, in_order
from collannot_torch.library.search.similarity import Sounds, path_between, unit
from collannot_torch.library.tagging import IndexedRun

logger = logging.getLogger(__name__)

NEAR_SHARE = 0.25
"""A playlist of similar songs takes them from this nearest share of the library."""

LONGEST_PATH = 500


class Finder:
    """`Library` documents these searches. `model_file` is the file that the collection's model was loaded from."""

    def __init__(self, songs: Collection, model_file: ModelFile | None) -> None:
        self.songs, self._model_file = songs, model_file
        self._sounds: Sounds | None = None
        with suppress(CollannotError):  # Labels can still be searched where the features are gone or out of date.
            self._sounds = Sounds(songs.index, model_file.settings) if model_file else None

    @cached_property
    def vectors(self) -> np.ndarray:
        """`(rows, dims)` at unit length. Where most songs have no summary, the model's scores stand in for those."""
        return self._by_sound if self._by_sound is not None else self._by_scores(self.songs.scores)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.songs, self._sounds, lambda: self.vectors)

    def select(self, queries: Sequence[str], order: str | None) -> np.ndarray:
        """Return the rows that match all of the queries, in one of a playlist's orders or else by path."""
        holds, fit = evaluate(All(tuple(map(self.songs.parser.parse, queries))), self.songs)
        rows = np.flatnonzero(holds)
        return rows if order is None else in_order(best_first(rows, fit), self.songs, Playlist(order=order).order)

    def search(self, query: str | Iterable[str], limit: int | None, playlist: Playlist | None) -> list[Match]:
        holds, fit = self._fit(query)
        selection = Selection(self.copies, playlist, limit)
        selection.fill(best_first(np.flatnonzero(holds if playlist else fit > 0), fit).tolist())
        return self._matches(selection.rows, fit, playlist)

    def similar(
        self, examples: Songs, limit: int | None, where: str | None, to: Songs | None, playlist: Playlist | None
    ) -> list[Match]:
        wanted = self._fit(where).holds.copy() if where else np.ones(len(self.songs), bool)
        rows, centre = self._examples(examples)
        wanted[rows] = False
        if to is None:
            cosines = self.vectors @ centre
            fit = np.where(cosines == 0, 0, _fit_of(cosines)) if centre.any() else _fit_of(cosines)
            if playlist and wanted.any():
                wanted &= fit >= np.quantile(np.delete(fit, rows), 1 - NEAR_SHARE, method="lower")
            selection = Selection(self.copies, playlist, limit, barred=rows)
            selection.fill(best_first(np.flatnonzero(wanted), fit).tolist())
            return self._matches(selection.rows, fit, playlist)

        goal_rows, goal = self._examples(to)
        wanted[goal_rows] = False
        # An end that is one song of the library is a part of the path.
        first, last = (own if len(own) == 1 else [] for own in (rows, goal_rows))
        last = last if last != first else []
        selection = Selection(self.copies, playlist or Playlist(), min(limit or LONGEST_PATH, LONGEST_PATH))
        selection.insist(first + last)
        ends = np.stack([centre, goal])
        between = path_between(self.vectors, ends, np.flatnonzero(wanted), selection.take, lambda: selection.is_full)
        path = [*first, *map(selection.kept, between), *last]
        fit = np.zeros(len(self.songs))
        fit[path] = _fit_of((self.vectors[path] * np.vstack([centre, self.vectors[path[:-1]]])).sum(1))
        return self._matches(path, fit, playlist)

    def _fit(self, text: str | Iterable[str]) -> Fit:
        if (query := self.songs.parser.parse(text)) == All(()):
            raise CollannotError("name at least one word to search for")
        if problem := complaint(query, self.songs):
            raise CollannotError(problem)
        return evaluate(query, self.songs)

    def _matches(self, rows: list[int], fit: np.ndarray, playlist: Playlist | None) -> list[Match]:
        ordered = in_order(np.array(rows, int), self.songs, playlist.order if playlist else "fit")
        return [self.songs.match(row) | {"fit": float(fit[row])} for row in ordered.tolist()]

    @cached_property
    def _by_sound(self) -> np.ndarray | None:
        vectors = self._sounds.of(self.songs.song_ids) if self._sounds else np.zeros((1, 1))
        if 2 * vectors[:, :8].any(1).sum() > len(vectors):
            return vectors
        logger.info("Songs are compared by their labels, since the index lacks most of their features.")
        return None

    def _by_scores(self, scores: np.ndarray) -> np.ndarray:
        return unit(scores - self.songs.scores.mean(0))

    def _examples(self, examples: Songs) -> tuple[list[int], np.ndarray]:
        """Return the rows of the examples that are in the library, and the mean direction of all of them."""
        songs, places = self.songs, Places.of(examples, self.songs.index)
        rows, vectors, new = [], [], []
        for found in Scan(songs.index, places.paths).files:
            meant = [entry.song for entry in places.meant(found.path, found.entries)]
            own = songs.rows_of_file(found.path)
            if found.entries:
                own = [row for row in own if songs.song_ids[row] in meant]
            rows += own
            # A file of an index of format 1 is not known by its audio yet, but its scores are there.
            if own and (found.entries or self._by_sound is None) and self.vectors[own].any(1).all():
                vectors += list(self.vectors[own])
            else:
                new.append(found.path)
        vectors += list(self._listen(Places(new, places.tracks))) if new else []
        if not vectors:
            raise CollannotError("name at least one audio file as an example")
        return rows, unit(np.mean(vectors, 0))

    def _listen(self, places: Places) -> np.ndarray:
        """Return the vectors of songs that the library lacks, and do not add them to it."""
        model, model_file = self.songs.model, self._model_file
        if model_file is None or (self._by_sound is None and is_superseded(model)):
            raise CollannotError(f"{model.path} has changed since it tagged the library; tag the library again")
        with closing(Index(Database(self.songs.index.path, remember=False))) as index:
            run = IndexedRun(index, model_file, places.paths, Counter())
            if failed := next((annotation for annotation in list(run) if "error" in annotation), None):
                raise AudioError(f"{failed['path']}: {failed['error']}")
            ids = [entry.song for found in run.scan.files for entry in places.meant(found.path, found.entries)]
            if self._by_sound is None or self._sounds is None:
                [heard] = index.models()
                return self._by_scores(np.array([model.score_vector(index.annotation(heard, song)) for song in ids]))
            return self._sounds.space.vectors(list(filter(None, index.summaries(model_file.settings, ids))))


def _fit_of(cosines: np.ndarray) -> np.ndarray:
    return (1 + cosines.astype(float).clip(-1, 1)) / 2
