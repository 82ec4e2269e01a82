"""`collannot correct`, `learn`, `doubts` and `duplicates`"""

import os
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.formats import Format, clock, csv_lines, json_lines, one_line
from collannot_torch.cli.matches import song_line
from collannot_torch.cli.options import FormatOption, IndexedModelOption, IndexOption, OutputOption
from collannot_torch.cli.output import check_output, emit, format_for
from collannot_torch.errors import CollannotError

if TYPE_CHECKING:
    from collannot_torch.library.search.duplicates import Duplicates
    from collannot_torch.library.teaching.learning import Doubt, Lesson

BaseOption = Annotated[
    str | None,
    typer.Option(metavar="FILE|NAME", help="The model to start from, if not the one that tagged the library."),
]
FieldsOption = Annotated[
    str | None, typer.Option(metavar="NAME,...", help="Only these categories, and not all for which you have labels.")
]


def correct(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SONG... FIELD=VALUE...",
            help="Files or folders, then such as genre=Salsa 'mood=Calm;Sad' bpm=174 key=Am. "
            "genre=- says that there is none, and genre= takes the correction back.",
        ),
    ] = None,
    show: Annotated[bool, typer.Option("--list", help="List all corrections, or those of SONG.")] = False,
    format: FormatOption = None,
    output: OutputOption = None,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """Set the labels, BPM or key of songs. Your answers outrank the model's, and the files stay as they are."""
    from collannot_torch.library import Library

    songs, fields = [], dict[str, str]()
    for argument in arguments or ():
        if (field := re.fullmatch(r"([\w -]+)=(.*)", argument, re.DOTALL)) and not os.path.lexists(argument):
            if fields.setdefault(field[1], field[2]) != field[2]:
                raise CollannotError(f"{field[1]} is given twice; several labels are written '{field[1]}=One;Two'")
        else:
            songs.append(argument)
    if show and fields:
        raise CollannotError("--list changes nothing, so it takes no FIELD=VALUE")
    if not show and not (songs and fields):
        raise CollannotError("name songs and what to set, as in: collannot correct song.mp3 genre=Salsa bpm=96")
    with Library(index, model) as library:
        check_output(output, [*songs, model, library.path])
        if not show:
            count = library.correct(songs, fields)
            verb = "Corrected" if any(value.strip() for value in fields.values()) else "Took back the corrections of"
            say(f"{verb} {_songs(count)}.")
        if show or output or format:
            corrections = library.corrections(songs)
            emit(_correction_lines(corrections, format or format_for(output, Format.table)), output)
            if not corrections:
                say("There are no corrections.")
        raise typer.Exit(1 if library.tally["failed"] else 0)


def learn(
    folders: Annotated[
        list[str] | None, typer.Argument(metavar="FOLDER", help="Learn from these, and not from the whole library.")
    ] = None,
    fields: FieldsOption = None,
    forget: Annotated[bool, typer.Option("--forget", help="Go back to the ready-made model.")] = False,
    history: Annotated[bool, typer.Option("--history", help="Show how right the earlier runs were.")] = False,
    model: BaseOption = None,
    index: IndexOption = None,
) -> None:
    """Learn your own genres, moods and other words from your files' tags and your corrections."""
    from collannot_torch.library import Library

    if forget + history + bool(folders or fields or model) > 1:
        raise CollannotError("--forget and --history each go alone")
    with Library(index, model) as library:
        if forget:
            say("The library is back on its ready-made model." if library.forget() else "Nothing has been learnt.")
        elif history:
            emit(_history_lines(library.lessons()), None)
        else:
            emit(_lesson_lines(library.learn(folders or (), fields=_names(fields))), None)
            say(f"Commands now use {library.own_model}. `collannot learn --forget` goes back.")
        raise typer.Exit(1 if library.tally["failed"] else 0)


def doubts(
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", metavar="N", min=1, help="How many songs to list, if not all.")
    ] = None,
    fields: FieldsOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
    model: BaseOption = None,
    index: IndexOption = None,
) -> None:
    """List the songs whose own tag disagrees with how they sound, the likeliest error first."""
    from collannot_torch.library import Library

    with Library(index, model) as library:
        check_output(output, [model, library.path])
        found = library.doubts(limit, fields=_names(fields))
    emit(_doubt_lines(found, format or format_for(output, Format.table)), output)
    if not found:
        say("No tag is in doubt.")


def duplicates(
    format: FormatOption = None,
    output: OutputOption = None,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """List the files that hold the same recording, the best copy first. Nothing is deleted."""
    from collannot_torch.library import Library

    with Library(index, model) as library:
        check_output(output, [model, library.path])
        groups = library.duplicates()
    emit(_duplicate_lines(groups, format or format_for(output, Format.table)), output)
    spare = sum(len(group["paths"]) - 1 for group in groups)
    say(f"Recordings with copies: {len(groups):,}. Spare copies: {spare:,}." if groups else "There are no duplicates.")


def _names(fields: str | None) -> list[str] | None:
    return [name.strip() for name in fields.split(",") if name.strip()] if fields else None


def _songs(count: int) -> str:
    return f"{count:,} {'song' if count == 1 else 'songs'}"


def _cell(value: Any) -> str:
    return ";".join(value) or "-" if isinstance(value, list) else f"{value:g}" if isinstance(value, float) else value


def _correction_lines(corrections: list[dict[str, Any]], format: Format) -> Iterator[str]:
    """The CSV is a label table, with a row for each song and a column for each field."""
    if format == Format.jsonl:
        return json_lines(corrections)
    if format == Format.table:
        return (one_line(f"{song_line(c)}  {c['field']}={_cell(c['value'])}") for c in corrections)
    songs: dict[int, dict[str, Any]] = {}
    for correction in corrections:
        songs.setdefault(correction["file_id"], dict(correction))[f"={correction['field']}"] = _cell(
            correction["value"]
        )
    places = ["path", *(name for name in ("start", "end") if any(name in song for song in corrections))]
    fields = sorted({correction["field"] for correction in corrections})
    rows = ([*map(song.get, places), *(song.get(f"={field}") for field in fields)] for song in songs.values())
    return csv_lines([*places, *fields], rows)


def _lesson_lines(lesson: "Lesson") -> Iterator[str]:
    for name, category in lesson["categories"].items():
        right = (
            "too few to learn" if category["right"] is None else f"{category['right']:.0%} right on held-out artists"
        )
        yield one_line(f"{name}: {_songs(category['songs'])}, {right}")
        learnt = {word: report for word, report in category["words"].items() if report["recall"] is not None}
        width = max(map(len, ["word", *learnt]))
        if learnt:
            yield f"  {'word':{width}}   songs  artists  found  right"
        for word, report in learnt.items():
            right = "-" if report["precision"] is None else f"{report['precision']:.0%}"
            numbers = f"{report['examples']:6,}  {report['artists']:7,}  {report['recall']:5.0%}  {right:>5}"
            yield one_line(f"  {word:{width}}  {numbers}{'  needs more examples' * report['needs_more']}")
        if rare := [word for word in category["words"] if word not in learnt]:
            more = f" and {len(rare) - 30:,} more" if rare[30:] else ""
            yield one_line(f"  Not learnt, as they need more examples: {', '.join(rare[:30])}{more}")
        if kept := category["ready_made_words"]:
            yield one_line(f"  Kept from the ready-made model: {', '.join(kept)}")
        yield ""


def _history_lines(lessons: "list[Lesson]") -> Iterator[str]:
    for lesson in lessons:
        learnt = ((name, c) for name, c in lesson["categories"].items() if c["right"] is not None)
        figures = "; ".join(f"{name} {c['right']:.0%} right of {c['songs']:,} songs" for name, c in learnt)
        yield one_line(f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(lesson['time']))}  {figures}")


def _doubt_lines(found: "list[Doubt]", format: Format) -> Iterator[str]:
    if format == Format.jsonl:
        return json_lines(found)
    if format == Format.csv:
        header = ["doubt", "path", "category", "said", "heard", "artist", "title", "track"]
        return csv_lines(header, ([_cell(doubt.get(name)) for name in header] for doubt in found))
    verdicts = (f"{d['category']} is {_cell(d['said'])}, but it sounds like {_cell(d['heard'])}" for d in found)
    return (one_line(f"{d['doubt']:4.0%}  {song_line(d)}  {text}") for d, text in zip(found, verdicts, strict=True))


def _duplicate_lines(groups: "list[Duplicates]", format: Format) -> Iterator[str]:
    if format == Format.jsonl:
        yield from json_lines(groups)
    elif format == Format.csv:
        header = ["path", "track", "codec", "kbps", "duration", "size"]
        copies = ((number, at, copy) for number, g in enumerate(groups, 1) for at, copy in enumerate(g["copies"]))
        rows = ([number, "no" if at else "yes", *map(copy.get, header)] for number, at, copy in copies)
        yield from csv_lines(["group", "best", *header], rows)
    else:
        for group in groups:
            for at, copy in enumerate(group["copies"]):
                quality = f"{copy.get('codec', '?'):9} {copy.get('kbps', 0):5} kbit/s {clock(copy['duration']):>6}"
                yield one_line(f"{'' if at else 'best':4}  {quality}  {song_line(copy)}")
            yield ""
