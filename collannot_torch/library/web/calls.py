"""What the page can ask of the library. Each call takes a `Library` and the page's arguments, and returns JSON."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
from msgspec import Meta

from collannot_torch.audio.files import Stretch
from collannot_torch.errors import CollannotError
from collannot_torch.io.progress import track
from collannot_torch.library.collection import Collection
from collannot_torch.library.library import Library
from collannot_torch.library.match import Match
from collannot_torch.library.search.finder import Finder
from collannot_torch.library.search.playlist import playlist_lines
from collannot_torch.library.search.query import NAMES, All
from collannot_torch.library.search.ranking import complaint
from collannot_torch.library.web import catalogue as columns
from collannot_torch.library.web.jobs import is_stopping
from collannot_torch.library.writing import Edit

Id = Annotated[int, Meta(ge=0, lt=2**32)]
"""A song's `file_id`."""

Call = Callable[..., object]

SIMILAR_SONGS = 5
QUESTIONS_AT_ONCE = 10
MOST_SHOWN = 500
"""The doubts, edits or failures that the page is sent."""

SECTIONS, SHORTEST_SECTION = 24, 10.0
"""A timeline has about this many sections, unless they would be shorter than these seconds."""


class NoSuchSong(CollannotError):
    """The index has no song of that number."""


class Correction(TypedDict):
    ids: list[Id]
    values: dict[str, list[str] | float | str | None]


def prepare(library: Library) -> None:
    """Do what would keep the first screen and the first search waiting, and fail now on an index that is unusable."""
    catalogue(library)
    if _has_songs(library):
        library.collection.folded(NAMES)


def revision(library: Library) -> str:
    return str(library.collection.revision) if _has_songs(library) else ""


def catalogue(library: Library) -> dict[str, Any]:
    return _catalogue(library.collection) if _has_songs(library) else {**columns.NO_SONGS, "revision": ""}


def find(library: Library, queries: list[str], order: str | None = None, reverse: bool = False) -> dict[str, Any]:
    """A query that is being typed is often wrong for a while, so that is told as a hint and not as a failure."""
    if not _has_songs(library):
        return {"ids": "", "revision": ""}
    # The collection is taken once, since its rows change whenever a command or a job stores a song.
    all_songs, rows, hint = library.collection, np.zeros(0, int), None
    try:
        rows = Finder(all_songs, None).select(queries, order)[:: -1 if reverse else 1]
        if not len(rows) and (hint := complaint(All(tuple(map(all_songs.parser.parse, queries))), all_songs)):
            hint = hint.partition("; these are the labels")[0]  # The page shows them anyway.
    except CollannotError as error:
        hint = str(error)
    return {"ids": columns.packed(all_songs.ids[rows], "<u4"), "revision": str(all_songs.revision), "hint": hint}


def songs(library: Library, ids: list[Id]) -> list[Match]:
    """Songs that have left the library are left out."""
    all_songs = library.collection
    return [all_songs.match(row) for row in _rows(all_songs, ids)]


def playlist(library: Library, ids: list[Id]) -> str:
    return "".join(f"{line}\n" for line in playlist_lines(songs(library, ids)))


def similar(library: Library, id: Id) -> list[dict[str, Any]]:
    if not Path(locate(library, id)[0].path).is_file():
        return []
    return [{"id": song["file_id"], "fit": song["fit"]} for song in library.similar(id, SIMILAR_SONGS)]


def review(library: Library, category: str, skip: list[Id]) -> list[dict[str, Any]]:
    questions = library.review(category, QUESTIONS_AT_ONCE, skip=skip)
    return [{"id": question["song"]["file_id"], "choices": question["choices"]} for question in questions]


def correct(library: Library, corrections: list[Correction]) -> int:
    return sum(library.correct(correction["ids"], correction["values"]) for correction in corrections)


def lessons(library: Library) -> dict[str, Any]:
    return {"lessons": library.lessons() if library.own_model else [], "isInUse": bool(library.own_model)}


def locate(library: Library, id: Id) -> tuple[Stretch, float]:
    """Return where a song's audio is and how long it lasts. No request can name a file in any other way."""
    statement = """SELECT files.path, start, end, duration FROM files CROSS JOIN models
        CROSS JOIN results ON (model, results.song) = (models.id, files.song) WHERE files.id = ? LIMIT 1"""
    if id >= 2**32 or not _has_songs(library) or not (found := library.index.database.execute(statement, id)):
        raise NoSuchSong(f"the library has no song with the number {id}")
    [(path, start, end, duration)] = found
    return Stretch(os.fsdecode(path), start or 0.0, end or math.inf), duration or 0.0


def timeline(library: Library, id: Id) -> list[Any]:
    stretch, duration = locate(library, id)
    tagger = (library.searched_file or library.model_file).tagger
    return tagger.timeline(stretch, min(30.0, max(SHORTEST_SECTION, duration / SECTIONS)))


def explain(library: Library, id: Id, label: str) -> list[tuple[str, float]]:
    from collannot_torch.inference.decision import pushes

    reasons = library.explain(id)
    if not (reason := next((reason for reason in reasons if reason["label"] == label), None)):
        raise CollannotError("The model has yet to learn this word.")
    return pushes(reason, reasons)


def tag(library: Library, folder: str) -> dict[str, Any]:
    if not (folder and os.path.isdir(place := os.path.expanduser(folder))):  # noqa: PTH111, PTH112 (`Path` raises)
        raise CollannotError(f"There is no folder {folder} on this computer.")
    with _with_shown_model(library) as tagging, closing(tagging.stream(place)) as tagged:
        failures = [Edit(song["path"], error=song["error"]) for song in _until_stopped(tagged) if "error" in song]
        return {"tally": tagging.tally, "failures": _summary(failures)["edits"]}


def write(library: Library, ids: list[Id], fields: list[str], overwrite: bool, dry_run: bool) -> dict[str, Any]:
    if not fields:
        raise CollannotError("Choose at least one field to write.")
    all_songs = library.collection
    paths = list(dict.fromkeys(all_songs.paths[row] for row in _rows(all_songs, ids)))
    with _with_shown_model(library) as writing, closing(writing.stream(paths)) as tagged:
        writer = writing.writer(overwrite=overwrite, dry_run=dry_run, fields=fields, inputs=paths)
        edits = [
            Edit(song["path"], error=song["error"]) if "error" in song else writer.write(song)
            for song in track(_until_stopped(tagged), "Reading the files" if dry_run else "Writing", len(ids))
        ]
        writer.finish()
    return _summary(edits)


def undo(library: Library, dry_run: bool, skip_failed: bool = False) -> dict[str, Any]:
    return _summary(library.undo(dry_run=dry_run, skip_failed=skip_failed))


def learn(library: Library) -> object:
    return library.learn()


def forget(library: Library) -> object:
    return library.forget()


def doubts(library: Library) -> object:
    return library.doubts(MOST_SHOWN)


def duplicates(library: Library) -> object:
    return library.duplicates()


WORKERS: dict[str, tuple[Call, ...]] = {
    "browsing": (prepare, revision, catalogue, find, songs),
    "locating": (locate, lessons),
    "comparing": (similar, review, playlist),
    "correcting": (correct,),
    "listening": (timeline, explain),
}
"""The calls that share a thread and a `Library`, so that none waits for one of a slower kind."""

JOBS: dict[Call, str] = {
    tag: "Looking for songs",
    write: "Reading the files",
    undo: "Undoing",
    learn: "Learning",
    forget: "Going back to the ready-made model",
    doubts: "Looking for doubtful tags",
    duplicates: "Looking for duplicates",
}
"""The calls that run in the background, and what the page says of each until it logs its progress."""

STOPPABLE = (tag, write)


def _has_songs(library: Library) -> bool:
    return library.path.exists() and bool(library.index.models())


@lru_cache(1)
def _catalogue(all_songs: Collection) -> dict[str, Any]:
    return columns.catalogue(all_songs, np.arange(len(all_songs))) | {"revision": str(all_songs.revision)}


def _rows(all_songs: Collection, ids: Sequence[int]) -> list[int]:
    rows = np.flatnonzero(np.isin(all_songs.ids, ids))
    by_id = dict(zip(all_songs.ids[rows].tolist(), rows.tolist(), strict=True))
    return [by_id[id] for id in ids if id in by_id]


@contextmanager
def _with_shown_model(library: Library) -> Iterator[Library]:
    """Yield a library that tags with the model whose tags the page shows. Another's songs would not appear there."""
    with Library(library.path, (library.searched_file or library.model_file).path) as other:
        yield other


def _until_stopped[Item](items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if is_stopping():
            return


def _summary(edits: list[Edit]) -> dict[str, Any]:
    """Return the counts, and the first edits that are worth showing, failures first."""
    told = sorted((edit for edit in edits if edit.changes or edit.note or edit.error), key=lambda edit: not edit.error)
    return {
        "changed": sum(bool(edit.changes and not edit.error) for edit in edits),
        "failed": sum(bool(edit.error) for edit in edits),
        "edits": [asdict(edit) for edit in told[:MOST_SHOWN]],
        "more": len(told[MOST_SHOWN:]),
    }
