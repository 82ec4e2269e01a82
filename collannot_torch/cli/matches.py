"""The songs that `search` and `similar` find, as text."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.formats import csv_lines, json_lines, one_line
from collannot_torch.cli.options import FORMAT_HELP
from collannot_torch.cli.output import emit, format_for

if TYPE_CHECKING:
    from collannot_torch.library import Match


class ListFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    m3u = "m3u"


ListFormatOption = Annotated[ListFormat | None, typer.Option(help=FORMAT_HELP)]


def show_matches(matches: "list[Match]", format: ListFormat | None, output: Path | None) -> None:
    emit(_lines(matches, format or format_for(output, ListFormat.table)), output)
    if not matches:
        say("None of the index's other files is on the disk now.")


def _lines(matches: "list[Match]", format: ListFormat) -> Iterator[str]:
    from collannot_torch.library.playlist import playlist_lines

    match format:
        case ListFormat.table:
            return map(_row, matches)
        case ListFormat.jsonl:
            return json_lines(matches)
        case ListFormat.csv:
            header = ["fit", "path", "artist", "title", "album", "duration", "bpm", "key"]
            return csv_lines(header, (map(song.get, header) for song in matches))
        case ListFormat.m3u:
            return playlist_lines(matches)


def _row(match: "Match") -> str:
    from collannot_torch.library.match import display_name

    name = f"  ({display_name(match)})" if "title" in match else ""
    return one_line(f"{match['fit']:4.0%}  {match['path']}{name}")
