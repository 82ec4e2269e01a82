"""Write annotations into files' tags, and take them out again."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from collannot_torch.audio.files import find_audio
from collannot_torch.audio.recording import read_waveform
from collannot_torch.errors import AudioError
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.io.progress import track
from collannot_torch.labels.annotation import Annotation
from collannot_torch.library.writing.cue import CueSheets
from collannot_torch.library.writing.draft import (
    check_writable,
    clear_up,
    digest,
    draft_of,
    reverse_patch,
    splices_of,
    swap_in,
)
from collannot_torch.library.writing.fields import (
    MUSIC,
    STANDARD_NAMES,
    Change,
    corrected_fields,
    field_of_category,
    fields_of,
    holds,
    is_placeholder,
)
from collannot_torch.library.writing.formats.blocks import Splice
from collannot_torch.library.writing.tags import Tags, open_tags
from collannot_torch.library.writing.tracing import UNKNOWN, Sighting, Write
from collannot_torch.library.writing.undo import Finder, Plan, Task, song_of

if TYPE_CHECKING:
    from collannot_torch.library.index import Index
    from collannot_torch.tagger import Tagger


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
    """One run of writing or undoing.

    `fields` limits writing to `bpm`, `key` and the categories that it names. `inputs` are the files and folders that
    the run was given, where an undo will look for files that have moved.
    """

    def __init__(
        self,
        index: "Index",
        *,
        overwrite: bool = False,
        dry_run: bool = False,
        fields: Iterable[str] | None = None,
        inputs: Iterable[str | Path] = (),
    ) -> None:
        self._index, self._journal, self._sheets = index, index.journal, CueSheets()
        self._overwrite, self._dry_run = overwrite, dry_run
        self._fields = None if fields is None else {field_of_category(name.strip()) for name in fields}
        self._folders = [Path(path).resolve() for path in filter(os.path.isdir, inputs)]
        self._run = 0
        self._cleared: set[Path] = set()
        self._albums: set[Path] = set()
        self._copies: dict[Path, Sighting] = {}

    def write(self, annotation: Annotation) -> Edit:
        edit, path = Edit(annotation["path"]), Path(os.path.realpath(annotation["path"]))
        with self._journal.turn(), _failing_alone(edit):
            self._clear_up([path.parent])
            if not (self._run or self._dry_run):
                self._run = self._journal.begin(path, self._folders)
            with open_tags(path) as tags:
                if changes := self._changes(annotation, path, tags.fields(), tags.change_to, edit):
                    self._write(path, tags, changes)
            edit.changes = changes
        return edit

    def hand_over(self, annotation: Annotation, values_of: Callable[[str], list[str]]) -> Edit:
        """The changes for a program that keeps its own values of each field, and writes them into the file itself.

        The file is not changed. The new values are remembered, so that they never pass for the owner's.
        """

        def meant(name: str) -> list[str]:
            return [value for value in values_of(name) if not is_placeholder(name, value)]

        def change_to(name: str, values: list[str]) -> Change | None:
            return None if holds({name: meant(name)}, name, values) else Change(name, values_of(name), values)

        edit, path = Edit(annotation["path"]), Path(os.path.realpath(annotation["path"]))
        with _failing_alone(edit):
            song = song_of(self._index, path)
            # The file may have a value under a name that the program does not read, which must get no rival.
            filled = {*self._journal.own_tags(path, song), *filter(meant, [*STANDARD_NAMES, *fields_of(annotation)])}
            changes = self._changes(annotation, path, filled, change_to, edit)
            if changes and not self._dry_run:
                self._journal.hand_over(song, [change for change in changes if change.field in STANDARD_NAMES])
            edit.changes = changes
        return edit

    def finish(self) -> None:
        """Without this the run counts as interrupted, and a repeat of it carries it on."""
        if self._run:
            self._journal.finish(self._run)

    def undo(self, within: Sequence[Path], skip_failed: bool = False) -> list[Edit]:
        """Take back the latest run, or the latest `within` some resolved files and folders.

        A repeat stays with that run while any of its files fails, unless `skip_failed` has set those aside.
        """
        with self._journal.turn():
            self._clear_up(write.path.parent for write in self._journal.open_writes())
            self._clear_up(Path(path).parent for path in find_audio(within))
            run, tasks = Plan(self._index, within).latest()
            # A copy that has a record of its own can also stand for an original that is gone.
            borne = {claim.top.id for *_, claim in tasks if claim and claim.top and not claim.rivals}
            replaced = [task.record for task in tasks if not task.claim and task.record.top in borne]
            tasks = [task for task in tasks if task.claim or task.record.top not in borne]
            if tasks and self._index.database.writable and not self._dry_run:
                # A wait that Ctrl-C ends after the last file was restored would send a repeat to the run before.
                with self._index.database.transaction():
                    pass
            edits = [self._undo(run, task) for task in track(tasks, "Undoing")]
            for record in [] if self._dry_run else replaced:
                self._journal.release(record.id)
            for edit in edits if skip_failed else []:
                if edit.error:
                    edit.note, edit.error = f"set aside: {edit.error}", None
                    if not self._dry_run:
                        self._journal.skip(Path(edit.path), run)
        return edits

    def _changes(
        self,
        annotation: Annotation,
        path: Path,
        filled: Collection[str],
        change_to: Callable[[str, list[str]], Change | None],
        edit: Edit,
    ) -> list[Change]:
        """What to change in a file whose `filled` fields have values. The `edit` gets a note on what is left out."""
        if "track" in annotation or self._sheets.tracks(path):
            edit.note = None if path in self._albums else "left alone, as it holds several tracks"
            self._albums.add(path)
            return []
        corrected = corrected_fields(annotation)
        changes = [
            change
            for name, values in ({name: list[str]() for name in corrected} | fields_of(annotation)).items()
            if self._fields is None or name in self._fields
            if self._overwrite or name not in filled or name in corrected
            if (change := change_to(name, values))
        ]
        if not self._overwrite and (contested := [change for change in changes if change.field in filled]):
            history = self._journal.history(song_of(self._index, path))
            chains = (history.chain(record.top) for record in history.records if record.path == path)
            latest = {name: new for chain in chains for write in chain[::-1] for name, _, new in write.changes}
            if kept := [change for change in contested if latest.get(change.field) == change.new]:
                changes = [change for change in changes if change not in kept]
                edit.note = f"kept what was edited after its correction: {', '.join(change.field for change in kept)}"
        if "kind" in annotation["labels"] or any(change.field not in corrected for change in changes):
            kinds = annotation["scores"].get("kind") or self._kinds_heard_in(path)
            if kinds.get(MUSIC, 1) < max(kinds.values(), default=0):
                changes = [change for change in changes if change.field in corrected]
                edit.note = f"left alone, as it sounds like {max(kinds, key=kinds.__getitem__).lower()}"
        return changes

    def _kinds_heard_in(self, path: Path) -> dict[str, float]:
        """A model without `kind` gives speech a confident genre, so the ready-made one hears the first minute."""
        waveform = read_waveform(path, 60)
        return self._fast.tag(waveform)[0].get("scores", {}).get("kind", {}) if len(waveform) >= 3 * SAMPLE_RATE else {}

    @cached_property
    def _fast(self) -> "Tagger":
        from collannot_torch.tagger import Tagger

        return Tagger.load("fast")

    def _write(self, path: Path, tags: Tags, changes: list[Change]) -> None:
        seen = Sighting(path, tags)
        places = [place for change in changes for place in tags.set(change.field, change.new)]
        splices = tags.splices()
        check_writable(path)
        if seen.status.st_nlink > 1:
            raise AudioError("the file has other hard links, whose owners may not expect it to change")
        if self._dry_run:
            return
        song, finder = song_of(self._index, path), Finder(self._index, self._copies)
        self._copies.pop(path, None)
        finder.look_at(path, song)
        claim = next((claim for claim in finder.claims(song)[1] if claim.seen.path == path), None)
        record, top = (
            claim.record.id if claim and claim.own else None,
            claim.top if claim and not claim.rivals else None,
        )
        parent = top.id if top else UNKNOWN if claim and claim.rivals else None
        write = Write(0, self._run, 0, parent, time.time_ns(), seen.digest, None, None, changes, places)

        def note_down(after: Sighting) -> None:
            nonlocal record, write
            with self._journal.transaction():
                record = self._journal.place(record, song, seen, top)
                write = write._replace(record=record, after=after.digest, checksums=frozenset(after.checksums))
                write = write._replace(id=self._journal.add_write(write, reverse_patch(tags.content, splices)))

        written = _rewrite(path, song, tags, splices, note_down)
        self._journal.place(record, song, written, write)
        self._index.rewritten(path, song)

    def _undo(self, run: int, task: Task) -> Edit:
        edit, (path, history, record, claim) = Edit(str(task.path)), task
        with _failing_alone(edit):
            if not claim or not record.song:
                replaced = _replaced(change for write in history.chain(record.top) for change in write.changes)
                raise AudioError(f"the song that was written here is gone{replaced}; if it has moved, name its folder")
            if claim.rivals:
                names = " or ".join(sorted(str(rival.path) for rival in claim.rivals))
                raise AudioError(
                    f"cannot tell whether this is {names}; give the file that was written its old name back"
                )
            writes = history.chain(claim.top and claim.top.id)
            seen, record_id = claim.seen, record.id if claim.own else None
            if not self._dry_run:
                record_id = self._journal.place(record_id, record.song, seen, writes[0])
            while writes and writes[0].run == run:
                seen = self._restore(record.song, seen, writes.pop(0), edit, record_id)
                if not self._dry_run:
                    self._journal.place(record_id, record.song, seen, writes[0] if writes else None)
                    self._index.rewritten(path, record.song)
            if not (writes or self._dry_run) and history.chain(claim.top and claim.top.id)[-1].parent == UNKNOWN:
                self._journal.release(record_id)
        return edit

    def _restore(self, song: bytes, seen: Sighting, write: Write, edit: Edit, record: int | None) -> Sighting:
        """Give back the original bytes if nothing else has touched the file, and otherwise the fields."""
        with open_tags(seen.path) as tags:
            if tags.content.status.st_ctime_ns != seen.status.st_ctime_ns and digest(tags.content) != seen.digest:
                raise AudioError("another program changed the file meanwhile")
            if seen.digest == write.before:
                return seen
            undone, kept, original = write.changes, [], None
            if seen.digest == write.after:
                splices, original = splices_of(self._journal.patch(write), tags.content), write.before
            else:
                kept = [change for change in write.changes if not tags.revert(change, write.places)]
                undone = [change for change in write.changes if holds(seen.fields, change.field, change.new)]
                splices = tags.splices()
                if write.places is None and not write.parent and self._journal.has_clue(write.record, seen.digest):
                    # Format 1 kept no patch, but knew the file's bytes, which may be those without its first block.
                    bare = tags.without_first_block()
                    if self._journal.has_clue(write.record, known := digest(tags.content, bare)):
                        splices, original = bare, known
            if splices:
                check_writable(seen.path)
            if splices and not self._dry_run:
                note_down = partial(self._journal.begin_undo, record, write, seen)
                seen = _rewrite(seen.path, song, tags, splices, note_down, original)
        changes = (Change(name, new, old) for name, old, new in undone)
        edit.changes += [change for change in changes if change not in edit.changes]
        if kept:
            edit.note = f"kept what was edited since: {', '.join(change.field for change in kept)}{_replaced(kept)}"
        return seen

    def _clear_up(self, folders: Iterable[Path]) -> None:
        for folder in () if self._dry_run else set(folders) - self._cleared:
            self._cleared.add(folder)
            clear_up(folder)


def _rewrite(
    path: Path,
    song: bytes,
    tags: Tags,
    splices: list[Splice],
    before_swap: Callable[[Sighting], None],
    expected: bytes | None = None,
) -> Sighting:
    """Make the splices in a draft, check that it has the `expected` digest or else that it is whole, and swap it in."""
    from collannot_torch.audio.identity import identify

    with draft_of(path, tags.content, splices) as draft:
        with open_tags(draft) as edited:
            written = Sighting(path, edited).complete()
            if not expected:
                tags.check_kept_in(edited)
        if written.digest != expected if expected else identify(draft) != song:
            raise AudioError("the file is malformed, and writing would alter its audio")
        before_swap(written)
        tags.content.file.close()  # Windows replaces no file that is open.
        swap_in(draft, path, tags.content.status)
    written.status = path.stat()
    return written


def _replaced(changes: Iterable[Change]) -> str:
    old = ", ".join(f"{name} {'; '.join(old)}" for name, old, _ in changes if old)
    return old and f" (it had {old})"


@contextmanager
def _failing_alone(edit: Edit) -> Iterator[None]:
    try:
        yield
    except (AudioError, OSError) as error:
        edit.error = getattr(error, "strerror", None) or str(error)
