"""The songs that `search` and `similar` find, as text."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.formats import csv_lines, json_lines, one_line
from collannot_torch.cli.options import FORMAT_HELP
from collannot_torch.cli.output import emit

if TYPE_CHECKING:
    from collannot_torch.library import Library, Match


class ListFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    m3u = "m3u"


ListFormatOption = Annotated[ListFormat | None, typer.Option(help=FORMAT_HELP)]
_COLUMNS = ("fit", "path", "artist", "title", "album", "duration", "bpm", "key", "camelot", "year", "track")


def show_matches(library: "Library", matches: "list[Match]", format: ListFormat, output: Path | None) -> None:
    from collannot_torch.library.search.playlist import playlist_lines

    lines: Iterator[str]
    match format:
        case ListFormat.table:
            lines = map(_row, matches)
        case ListFormat.jsonl:
            lines = json_lines(matches)
        case ListFormat.csv:
            rows = ((*map(song.get, _COLUMNS), ";".join(song.get("own", ()))) for song in matches)
            lines = csv_lines([*_COLUMNS, "own"], rows)
        case ListFormat.m3u:
            lines = playlist_lines(matches, output, library.folders)
    emit(lines, output)
    if not matches:
        say("No song that is on the disk now matches.")


def song_line(song: Mapping[str, Any]) -> str:
    """Return a song's path as commands take it, and the names that its tags give it."""
    from collannot_torch.library.match import display_name

    track = f"#{song['track']}" if "track" in song else ""
    return song["path"] + track + (f"  ({display_name(song)})" if "title" in song else "")


def _row(match: "Match") -> str:
    own = match.get("own", {})
    facts = {
        "bpm": f"{match['bpm']:.0f} BPM" if "bpm" in match else "",
        "key": f"{match['key']} {match['camelot']}" if "key" in match else "",
    }
    for field in sorted(own.keys() & match["labels"].keys() - {"tempo", "tonality"}):
        facts[field] = "; ".join(label for label in match["labels"][field] if match["scores"][field][label] == 1)
    shown = (f"{text}{' (yours)' * (field in own)}" for field, text in facts.items() if text)
    return one_line(f"{match['fit']:4.0%}  {song_line(match)}  {', '.join(shown)}".rstrip())
