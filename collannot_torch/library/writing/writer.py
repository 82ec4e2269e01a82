"""Write annotations into files' tags, and take them out again."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.io.progress import track
from collannot_torch.labels.annotation import Annotation
from collannot_torch.library.files import Stamp, digest
from collannot_torch.library.index import Index
from collannot_torch.library.writing.draft import check_replaceable, draft_of, remove_drafts, swap_in
from collannot_torch.library.writing.fields import fields_of, is_empty
from collannot_torch.library.writing.journal import Change, Journal
from collannot_torch.library.writing.non_music import non_music_kind
from collannot_torch.library.writing.survey import check_intact

if TYPE_CHECKING:
    from collannot_torch.library.writing.tags import Tags


@dataclass
class Edit:
    """What was done to one file, or in a dry run would be."""

    path: str
    changes: list[Change] = field(default_factory=list)
    note: str | None = None
    """Why something was left as it was, on purpose."""
    error: str | None = None
    """Why the file could not be changed. It is as it was."""


class Writer:
    """One run of writing or undoing."""

    def __init__(self, index: Index, *, overwrite: bool = False, dry_run: bool = False) -> None:
        if not find_spec("mutagen"):
            raise CollannotError("writing tags needs the `write` extra, which is mutagen: pip install mutagen")
        self._index, self._journal = index, Journal(index.database)
        self._overwrite, self._dry_run = overwrite, dry_run
        self._run: int | None = None
        self._swept: set[Path] = set()

    def write(self, annotation: Annotation) -> Edit:
        edit = Edit(annotation["path"])
        with self._editing(edit):
            stamp, tags = self._open(edit.path)
            if self._run is None and not self._dry_run:
                self._run = self._journal.begin(stamp.path)
            changes = [
                Change(name, tags[name], values)
                for name, values in fields_of(annotation).items()
                if tags[name] != values and (self._overwrite or is_empty(name, tags[name] + tags.older(name)))
            ]
            if changes and (kind := non_music_kind(stamp.path)):
                changes, edit.note = [], f"left alone, as it sounds like {kind}"
            self._apply(stamp, tags, changes)
            edit.changes = changes
        return edit

    def finish(self) -> None:
        """Without this the run counts as interrupted, and a repeat of it carries it on."""
        if self._run:
            self._journal.finish(self._run)

    def undo(self, within: Sequence[Path]) -> list[Edit]:
        if not (latest := self._journal.latest(within)):
            return []
        run, paths = latest
        return [self._restore(run, path) for path in track(paths, "Undoing")]

    def _restore(self, run: int, path: Path) -> Edit:
        edit = Edit(str(path))
        with self._editing(edit):
            if not self._dry_run and not os.path.lexists(path):
                self._journal.note_missed(run, path)
            stamp, tags = self._open(edit.path)
            written = self._journal.changes(run, path)
            values = {change.field: tags[change.field] for change in written}
            edited = set()
            for name, old, new in reversed(written):
                if values[name] in (old, new):
                    values[name] = old
                else:
                    edited.add(name)
            changes = [Change(name, tags[name], old) for name, old in values.items() if tags[name] != old]
            self._apply(stamp, tags, changes)
            edit.changes = changes
            edit.note = f"kept what was edited since: {', '.join(sorted(edited))}" if edited else None
            if not self._dry_run:
                self._journal.forget(run, path)
        return edit

    @contextmanager
    def _editing(self, edit: Edit) -> Iterator[None]:
        """One run at a time changes a file, and a file's failure is its own."""
        with self._index.database.turn():
            try:
                yield
            except (AudioError, OSError) as error:
                edit.error = getattr(error, "strerror", None) or str(error)

    def _open(self, path: str) -> "tuple[Stamp, Tags]":
        from collannot_torch.library.writing.tags import read_tags

        stamp = Stamp.of(path)
        if not self._dry_run and stamp.path.parent not in self._swept:
            self._swept.add(stamp.path.parent)
            remove_drafts(stamp.path.parent)
        return stamp, read_tags(stamp.path)

    def _apply(self, stamp: Stamp, tags: "Tags", changes: list[Change]) -> None:
        if not changes:
            return
        check_replaceable(stamp.path)
        if self._dry_run:
            return
        with draft_of(stamp.path) as draft:
            tags.save({change.field: change.new for change in changes}, draft)
            check_intact(stamp.path, draft)
            # The index learns the new bytes first, so that not even a kill makes the song need analysing again.
            if song := self._index.song_at(stamp) or self._index.song_in(stamp):
                self._index.add_content(song, digest(draft), draft.stat().st_size)
            if self._run:
                self._journal.record(self._run, stamp.path, changes)
            swap_in(draft, stamp)
        if song:
            self._index.add_file(song, Stamp.of(stamp.path))
