"""What was written into files, or would be, as text."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from collannot_torch.cli.console import say
from collannot_torch.cli.formats import Format, csv_lines, json_lines, one_line

if TYPE_CHECKING:
    from collannot_torch.library.writing import Edit

_AFTER_FAILED_UNDO = (
    "--undo stays with this run until those files are restored. If one has moved, add its folder: --undo FOLDER.\n"
    "If you have deleted them, run --undo --skip-failed once. The next --undo then takes back the run before."
)


class EditLog:
    """Tells of each file that was passed over, and keeps count."""

    def __init__(self, dry_run: bool) -> None:
        self.files = self.changed = self.failed = 0
        self._dry_run = dry_run

    def add(self, edit: "Edit") -> "Edit":
        self.files += 1
        self.changed += bool(edit.changes)
        self.failed += bool(edit.error)
        if edit.error:
            say(f"{one_line(edit.path)}: not changed: {edit.error}", style="red")
        if edit.note:
            say(f"{one_line(edit.path)}: {edit.note}")
        return edit

    def render(self, edits: Iterable["Edit"], format: Format) -> Iterator[str]:
        changed = (edit for edit in map(self.add, edits) if edit.changes)
        match format:
            case Format.table:
                return map(_paragraph, changed)
            case Format.jsonl:
                return json_lines({"path": e.path, **change._asdict()} for e in changed for change in e.changes)
            case Format.csv:
                rows = ((e.path, name, ";".join(old), ";".join(new)) for e in changed for name, old, new in e.changes)
                return csv_lines(["path", "field", "old", "new"], rows)

    def summary(self, done: str) -> str:
        same = self.files - self.changed - self.failed
        counts = f"{self.changed:,} {'would be ' * self._dry_run}{done}, {same:,} left alone, {self.failed:,} failed."
        return f"{counts}\n{_AFTER_FAILED_UNDO}" if self.failed and done == "restored" else counts


def _paragraph(edit: "Edit") -> str:
    width = max(len(change.field) for change in edit.changes)
    rows = (f"  {field:{width}}  {_listed(old)} → {_listed(new)}" for field, old, new in edit.changes)
    return "".join(f"{one_line(line)}\n" for line in (edit.path, *rows))


def _listed(values: list[str]) -> str:
    return "; ".join(values) or "(empty)"
