"""`collannot tag`"""

import os
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collannot_torch.audio.files import is_features
from collannot_torch.cli.console import say
from collannot_torch.cli.edits import EditLog
from collannot_torch.cli.formats import Format, one_line, render, song_name
from collannot_torch.cli.options import FormatOption, IndexOption, ModelOption, OutputOption
from collannot_torch.cli.output import check_output, emit, format_for
from collannot_torch.errors import CollannotError
from collannot_torch.io.files import PACKAGE
from collannot_torch.labels.annotation import Annotation

if TYPE_CHECKING:
    from collannot_torch.library import Library
    from collannot_torch.library.writing import Writer


def _writing_flag(name: str, help: str) -> object:
    return typer.Option(name, help=help, rich_help_panel="Writing into the files")


def tag(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT", help="Audio files, folders or an .npz of features. If none: some examples."),
    ] = None,
    model: ModelOption = "default",
    format: FormatOption = None,
    output: OutputOption = None,
    given: Annotated[Path | None, typer.Option(metavar="LABELS", help="A table of labels that are known.")] = None,
    beats: Annotated[bool, typer.Option("--beats", help="List the time of every beat.")] = False,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Analyse on this Ray cluster.")] = None,
    index: IndexOption = None,
    write: Annotated[bool, _writing_flag("--write", "Fill the files' empty genre, mood, BPM and key fields.")] = False,
    overwrite: Annotated[bool, _writing_flag("--overwrite", "Also replace the values that are there.")] = False,
    dry_run: Annotated[bool, _writing_flag("--dry-run", "Show old and new values, and change no file.")] = False,
    undo: Annotated[bool, _writing_flag("--undo", "Take back the last --write, or the last within INPUT.")] = False,
) -> None:
    """Describe songs in words, and remember them for search, similar and report."""
    from collannot_torch.library import Library

    inputs = inputs or []
    format = format or format_for(output, Format.table)
    writes = write or (dry_run and not undo)
    if inputs and not any(map(os.path.lexists, inputs)):
        raise CollannotError(f"{inputs[0]}: no such file or folder")
    if undo and write:
        raise CollannotError("choose one of --write and --undo")
    if overwrite and not writes:
        raise CollannotError("--overwrite goes with --write or --dry-run")
    if writes and (not inputs or any(map(is_features, inputs))):
        raise CollannotError("--write needs audio files or folders as INPUT")
    has_features, has_audio = any(map(is_features, inputs)), not (inputs and all(map(is_features, inputs)))
    columns = ["id"] * has_features + ["path", "duration", "bpm", "key"] * has_audio + ["beats"] * beats
    log = EditLog(dry_run)

    with Library(index, model) as library:
        check_output(output, [*inputs, model, given, library.path])
        if undo:
            emit(log.render(library.undo(inputs, dry_run=dry_run), format), output)
            say(log.summary("restored") if log.files else "Nothing to undo.")
            raise typer.Exit(1 if log.failed else 0)

        writer = library.writer(overwrite=overwrite, dry_run=dry_run) if writes else None
        songs = _with_errors_told(_annotate(library, inputs, given, beats, cluster))
        # A wrong call fails by the first song, and should do so before an earlier run's output is replaced.
        songs = chain(list(islice(songs, 1)), songs)
        if writer and dry_run:
            emit(log.render((writer.write(song) for song in songs if "error" not in song), format), output)
        else:
            songs = _written(songs, writer, log) if writer else songs
            emit(render(songs, format, library.model_file.vocabulary, columns), output)

    tally = library.tally
    names = ["tagged", "unchanged", *(name for name in ("moved", "gone") if tally[name]), "failed"]
    say(", ".join(f"{tally[name]:,} {name}" for name in names) + "." if tally.total() else "No audio files were found.")
    if writer:
        say(log.summary("written"))
    raise typer.Exit(1 if tally["failed"] or log.failed else 0)


def _annotate(
    library: "Library", inputs: list[str], given: Path | None, beats: bool, cluster: str | None
) -> Iterator[Annotation]:
    known = None
    if given:
        from collannot_torch.labels import read_given

        known = read_given(given, library.model_file.vocabulary, say)
    if not inputs:
        say("Tagging the example clips. Name a file or a folder to tag your own music.")
    songs = library.stream(
        inputs or PACKAGE / "clips", given=known, beats=beats, cluster=cluster, remember=bool(inputs)
    )
    return _with_strangers_told(songs, known) if known else songs


def _with_strangers_told(songs: Iterable[Annotation], known: Collection[str]) -> Iterator[Annotation]:
    met = False
    for song in songs:
        met = met or (song["id"] if "id" in song else os.path.realpath(song["path"])) in known
        yield song
    if not met:
        say(f"--given had no effect: none of its songs, such as {one_line(next(iter(known)))}, is among the inputs")


def _with_errors_told(songs: Iterable[Annotation]) -> Iterator[Annotation]:
    for song in songs:
        if "error" in song:
            say(f"{one_line(song_name(song))}: {song['error']}", style="red")
        yield song


def _written(songs: Iterable[Annotation], writer: "Writer", log: EditLog) -> Iterator[Annotation]:
    for song in songs:
        if "error" not in song:
            log.add(writer.write(song))
        yield song
    writer.finish()
