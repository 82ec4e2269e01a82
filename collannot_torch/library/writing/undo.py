"""Which run an undo takes back, and where its files are now."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from collannot_torch.audio.files import Stamp, find_audio
from collannot_torch.errors import AudioError
from collannot_torch.io.progress import track
from collannot_torch.library.writing.journal import OpenWrite
from collannot_torch.library.writing.tags import open_tags
from collannot_torch.library.writing.tracing import Claim, History, Record, Sighting, trace

if TYPE_CHECKING:
    from collannot_torch.library.index import Index


class Task(NamedTuple):
    """A file to restore, or without a claim, a record whose file cannot be found."""

    path: Path
    history: History
    record: Record
    claim: Claim | None = None


def song_of(index: "Index", path: Path) -> bytes:
    from collannot_torch.audio.identity import identify

    if song := index.identity_at(path):
        return song
    stamp, song = Stamp.of(path), identify(path)
    if index.database.writable:  # Once its tags have changed, nothing would tie a file to results of format 1.
        index.recognise(stamp, song)
    return song


class Finder:
    """Looks for the files of songs: where they were, where the index has seen them, and in the folders it is shown."""

    def __init__(self, index: "Index", copies: dict[Path, Sighting] | None = None) -> None:
        """Finders that share `copies` read each unchanged file of a song with several only once."""
        self._index, self._journal, self._copies = index, index.journal, {} if copies is None else copies
        self._songs: dict[Path, bytes | None] = {}
        self._paths: dict[bytes, list[Path]] = {}
        self._traced: dict[bytes, tuple[History, list[Claim]]] = {}

    def look_at(self, path: Path, song: bytes | None = None) -> bytes | None:
        """A file's song, or None if it has no audio."""
        if path not in self._songs:
            self._songs[path] = None
            with suppress(AudioError, OSError):
                song = song or song_of(self._index, path)
                if self._journal.has_songless_records():
                    with open_tags(path) as tags:
                        self._journal.recognise(song, Sighting(path, tags))
                self._songs[path] = song
                self._paths.setdefault(song, []).append(path)
                self._traced.pop(song, None)
        return self._songs[path]

    def look_in(self, places: Iterable[Path]) -> dict[Path, bytes | None]:
        paths = [Path(os.path.realpath(path)) for path in find_audio(places)]
        return {path: self.look_at(path) for path in track(paths, "Looking for the files")}

    def claims(self, song: bytes) -> tuple[History, list[Claim]]:
        if song not in self._traced:
            if records := self._journal.history(song).records:
                for path in [*(record.path for record in records), *self._index.paths_with(song)]:
                    self.look_at(path)
            sightings: dict[object, Sighting] = {}
            for path in self._paths.get(song, []) if records else []:
                with suppress(AudioError, OSError):
                    seen = self._sighting(path)
                    if self._paths[song][1:]:
                        self._copies[path] = seen
                    sightings.setdefault(seen.inode if seen.status.st_nlink > 1 else path, seen)
            history = self._journal.history(song)
            self._traced[song] = history, trace(history, list(sightings.values()))
        return self._traced[song]

    def _sighting(self, path: Path) -> Sighting:
        if (seen := self._copies.get(path)) and seen.is_current():
            return seen
        with open_tags(path) as tags:
            return Sighting(path, tags).complete()


class Plan:
    """The latest run that is borne by a file in some places, or was written there and is yet to be undone.

    What fails stays to be done, so a repeat meets the same run until its files are restored or skipped.
    """

    def __init__(self, index: "Index", within: Sequence[Path]) -> None:
        self._journal, self._finder, self._within = index.journal, Finder(index), set(within)
        self._named = self._finder.look_in(within) if self._journal.path.exists() else {}
        songs: dict[int, set[bytes]] = {}
        for song in filter(None, set(self._named.values())):
            for run in self._journal.runs_of(song):
                songs.setdefault(run, set()).add(song)
        self._runs = {write.run for write in self._open_writes()} | songs.keys()
        self._songs_by_run = songs

    def latest(self) -> tuple[int, list[Task]]:
        for run in sorted(self._runs, reverse=True):
            tasks = self._tasks(run)
            for places in ({task.record.path.parent for task in tasks if _is_astray(task)}, self._journal.folders(run)):
                if any(map(_is_astray, tasks)):
                    self._finder.look_in(sorted(filter(os.path.isdir, places)))
                    tasks = self._tasks(run)
            if tasks:
                return run, sorted(tasks, key=lambda task: task.path)
        return 0, []

    def _open_writes(self, run: int | None = None) -> list[OpenWrite]:
        return [write for write in self._journal.open_writes(run) if self._is_within(write.path)]

    def _is_within(self, path: Path) -> bool:
        return not self._within or path in self._named or not self._within.isdisjoint([path, *path.parents])

    def _tasks(self, run: int) -> list[Task]:
        for write in track(self._open_writes(run), "Checking the files"):
            self._finder.look_at(write.path)
        writes, tasks = self._open_writes(run), []  # Looking may have told a record its song.
        for song in self._songs_by_run.get(run, set()) | {write.song for write in writes if write.song}:
            history, claims = self._finder.claims(song)
            found = {claim.record.id: claim for claim in claims if claim.own}
            for claim in claims:
                if claim.run == run and self._is_meant(claim, found):
                    tasks.append(Task(claim.seen.path, history, claim.record, claim))
        placed = {task.record.id for task in tasks if task.claim and task.claim.own}
        doubted = {task.path for task in tasks if task.claim and task.claim.rivals}
        for write in (write for write in writes if write.record not in placed and write.path not in doubted):
            history, claims = self._finder.claims(write.song) if write.song else (self._journal.history_of(write), [])
            if not any(claim.own and claim.record.id == write.record for claim in claims):
                tasks += [Task(write.path, history, record) for record in history.records if record.id == write.record]
        return [task for task in tasks if not self._journal.is_skipped(task.path, run)]

    def _is_meant(self, claim: Claim, found: dict[int, Claim]) -> bool:
        """A copy is restored only when it is named. A record's own file is followed out of the named places."""
        is_named, record = claim.seen.path in self._named, claim.record
        if claim.own:
            has_left = self._is_within(record.path) and not os.path.lexists(record.path)
            return is_named or has_left or not self._within
        if not claim.rivals or (is_named and claim.certain):
            return is_named
        elsewhere = [rival for rival in claim.rivals if rival.top and not self._is_found(rival, found)]
        return bool(elsewhere) and (is_named or not self._within)

    def _is_found(self, record: Record, found: dict[int, Claim]) -> bool:
        return record.id in found and self._is_within(found[record.id].seen.path)


def _is_astray(task: Task) -> bool:
    """Whether the file that was written may be somewhere else."""
    claim = task.claim
    return not claim or (claim.own and not claim.has_inode and not claim.certain)
