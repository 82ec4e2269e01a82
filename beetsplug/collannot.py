"""A beets plugin that fills beets' own fields with what collannot hears, on import and by `beet collannot`."""

import logging
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from optparse import Values
from pathlib import Path
from typing import Any

from beets import library as beets_library
from beets import ui
from beets.dbcore import types
from beets.exceptions import UserError
from beets.library import Item
from beets.plugins import BeetsPlugin

from collannot_torch.errors import AudioError, CollannotError

BEETS_FIELDS = {"genre": "genres", "bpm": "bpm", "key": "initial_key"}
"""The fields that beets writes into files. Any other becomes a flexible attribute, under its name in lower case."""


class CollannotPlugin(BeetsPlugin):
    """collannot is imported only when it is needed, so that other commands of beets start as fast as before."""

    item_types = {"collannot_valence": types.FLOAT, "collannot_energy": types.FLOAT}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__()
        self.config.add({"auto": True, "overwrite": False, "fields": [], "model": "", "index": ""})
        self.register_listener("write", self._keep_written)
        if self.config["auto"].get(bool):
            self.register_listener("album_imported", lambda **event: self._on_import([*event["album"].items()]))
            self.register_listener("item_imported", lambda **event: self._on_import([event["item"]]))

    def commands(self) -> list[ui.Subcommand]:
        command = ui.Subcommand("collannot", help="fill genre, mood, BPM, key and more from the sound")
        command.parser.add_option("-f", "--force", action="store_true", help="also replace the values that are there")
        command.parser.add_option("-p", "--pretend", action="store_true", help="show the changes and make none")
        command.parser.add_option("-W", "--nowrite", action="store_false", dest="write", help="write no tags to files")
        command.func = self._on_command
        return [command]

    @cached_property
    def _library(self) -> Any:
        from collannot_torch.library import Library

        index, model = (os.path.expanduser(self.config[name].as_str()) or None for name in ("index", "model"))  # noqa: PTH111
        return Library(index, model)

    def _on_command(self, lib: beets_library.Library, options: Values, query: list[str]) -> None:
        overwrite = options.force or self.config["overwrite"].get(bool)
        try:
            self._tag(list(lib.items(query)), overwrite, ui.should_write(options.write), pretend=options.pretend)
        except CollannotError as error:
            raise UserError(str(error)) from error

    def _on_import(self, items: Sequence[Item]) -> None:
        self._log.setLevel(logging.NOTSET)  # beets asserts this when one listener sets off another, as writing does.
        try:
            self._tag(items, self.config["overwrite"].get(bool), ui.should_write())
        except CollannotError as error:
            self._log.error("{}", error)

    def _tag(self, items: Sequence[Item], overwrite: bool, write: bool, pretend: bool = False) -> None:
        from collannot_torch.library.writing.fields import check_fields

        fields = self.config["fields"].as_str_seq() or None
        check_fields(fields, self._library.model_file.vocabulary)
        writer = self._library.writer(overwrite=overwrite, dry_run=pretend, fields=fields)
        by_path = {os.fsdecode(item.path): item for item in items}
        for song in self._library.stream(list(by_path)):
            item = by_path[song["path"]]
            if "error" in song:
                self._log.warning("{}: {}", song["path"], song["error"])
                continue
            edit = writer.hand_over(song, lambda field, item=item: _values(item, field))
            if remark := edit.error or edit.note:
                self._log.warning("{}: {}", song["path"], remark)
            for field, _, values in edit.changes:
                _assign(item, field, values)
            if not fields:
                item.update({f"collannot_{name}": round(value, 3) for name, value in song.get("values", {}).items()})
            if pretend:
                ui.show_model_changes(item)
            else:
                item.try_sync(write and any(change.field in BEETS_FIELDS for change in edit.changes), move=False)

    def _keep_written(self, item: Item, path: bytes, tags: dict[str, Any]) -> None:
        """beets writes all its fields, empty ones too. Those that `collannot tag --write` has filled are taken over."""
        if not item.id or path != item.path or all(_values(item, field) for field in BEETS_FIELDS):
            return
        from collannot_torch.audio.identity import identify
        from collannot_torch.library.writing.fields import parts
        from collannot_torch.library.writing.journal import Journal
        from collannot_torch.library.writing.tags import open_tags

        stored, file = item.get_fresh_from_db(), Path(os.fsdecode(path)).resolve()
        with suppress(AudioError, OSError), closing(Journal(self._library.path)) as journal, open_tags(file) as own:
            unknown = {
                field: values
                for field, values in own.fields().items()
                if field in BEETS_FIELDS and not _values(item, field) and not _values(stored, field)
            }
            ours = journal.written_values(identify(file), file) if unknown and journal.path.exists() else {}
            for field, values in unknown.items():
                if parts(field, values) <= ours.get(field, set()):
                    _assign(item, field, values)
                    tags[BEETS_FIELDS[field]] = item[BEETS_FIELDS[field]]


def _values(item: Item, field: str) -> list[str]:
    value = item.get(BEETS_FIELDS.get(field, field.lower()), with_album=False)
    return value if isinstance(value, list) else str(value).split("; ") if value else []


def _assign(item: Item, field: str, values: list[str]) -> None:
    name = BEETS_FIELDS.get(field, field.lower())
    if field == "genre":
        item[name] = [part.strip() for value in values for part in value.split(";")]
    else:
        item[name] = round(float(values[0])) if field == "bpm" and values else "; ".join(values) or None
