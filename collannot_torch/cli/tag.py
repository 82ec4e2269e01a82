"""`collannot tag`"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from collannot_torch.audio.files import is_features
from collannot_torch.cli.console import say
from collannot_torch.cli.edits import EditLog
from collannot_torch.cli.formats import Format, one_line, render, song_name
from collannot_torch.cli.options import (
    ClusterOption,
    DeviceOption,
    FormatOption,
    IndexOption,
    LibraryModelOption,
    OutputOption,
    TrustOption,
)
from collannot_torch.cli.output import check_output, emit, format_for, outliving_readers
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
    model: LibraryModelOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
    given: Annotated[Path | None, typer.Option(metavar="LABELS", help="A table of labels that are known.")] = None,
    beats: Annotated[bool, typer.Option("--beats", help="List the time of every beat.")] = False,
    bpm_range: Annotated[
        str | None, typer.Option(metavar="LOW..HIGH", help="Double or halve each tempo into this range.")
    ] = None,
    index: IndexOption = None,
    device: DeviceOption = None,
    cluster: ClusterOption = None,
    trust_remote_code: TrustOption = False,
    write: Annotated[
        bool, _writing_flag("--write", "Fill the files' empty genre, mood, BPM, key and COLLANNOT_* fields.")
    ] = False,
    fields: Annotated[str | None, _writing_flag("--fields", "Write only these, such as genre,bpm,key.")] = None,
    overwrite: Annotated[bool, _writing_flag("--overwrite", "Also replace the values that are there.")] = False,
    dry_run: Annotated[bool, _writing_flag("--dry-run", "Show old and new values, and change no file.")] = False,
    undo: Annotated[bool, _writing_flag("--undo", "Take back the last --write, or the last within INPUT.")] = False,
    skip_failed: Annotated[
        bool,
        _writing_flag("--skip-failed", "With --undo: set aside files that fail, so that the next goes further back."),
    ] = False,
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
    if (overwrite or fields is not None) and not writes:
        raise CollannotError(f"{'--overwrite' if overwrite else '--fields'} goes with --write or --dry-run")
    if skip_failed and not undo:
        raise CollannotError("--skip-failed goes with --undo")
    if writes and (not inputs or any(map(is_features, inputs))):
        raise CollannotError("--write needs audio files or folders as INPUT")
    tempi = None if bpm_range is None else _tempo_range(bpm_range)
    names = None if fields is None else [name.strip() for name in fields.split(",")]
    log = EditLog(dry_run)

    changes_files = (write or undo) and not dry_run
    library = Library(index, model, trust_remote_code=trust_remote_code)
    with library, outliving_readers() if changes_files else nullcontext():
        check_output(output, [*inputs, model, given, library.path])
        if undo:
            emit(log.render(library.undo(inputs, dry_run=dry_run, skip_failed=skip_failed), format), output)
            say(log.summary("restored") if log.files else "Nothing to undo.")
            raise typer.Exit(1 if log.failed else 0)

        vocabulary = library.model_file.vocabulary
        writer = library.writer(overwrite=overwrite, dry_run=dry_run, fields=names, inputs=inputs) if writes else None
        songs = _with_errors_told(_annotate(library, inputs, given, beats=beats, bpm_range=tempi, cluster=cluster))
        columns = _columns(library, inputs, beats) if format == Format.csv else []
        songs = chain(
            list(islice(songs, 1)), songs
        )  # A wrong call fails by the first song, before a header is printed.
        if writer and dry_run:
            emit(log.render((writer.write(song) for song in songs if "error" not in song), format), output)
        else:
            emit(render(_written(songs, writer, log) if writer else songs, format, vocabulary, columns), output)

        tally = library.tally
        counts = ["tagged", "unchanged", *(name for name in ("moved", "gone") if tally[name]), "failed"]
        say(", ".join(f"{tally[name]:,} {name}" for name in counts) + "." if +tally else "No audio files were found.")
        if writer:
            say(log.summary("written"))
    raise typer.Exit(1 if tally["failed"] or log.failed else 0)


def _tempo_range(text: str) -> tuple[float, float]:
    bounds = re.fullmatch(r"(\d+(?:\.\d+)?)(?:\.\.|-)(\d+(?:\.\d+)?)", text.strip())
    if not bounds or not 0 < float(bounds[1]) < float(bounds[2]):
        raise CollannotError(f"--bpm-range should be a lower and a higher tempo, such as 90..180, not {text!r}")
    return float(bounds[1]), float(bounds[2])


def _columns(library: "Library", inputs: list[str], beats: bool) -> list[str]:
    """Tracks and corrections get columns only where there are any."""
    from collannot_torch.library.teaching.corrections import Corrections

    has_features, has_audio = any(map(is_features, inputs)), not (inputs and all(map(is_features, inputs)))
    of_audio = ["path", *["track", "start", "end"] * library.streams_tracks(), "duration", "bpm", "key"]
    of_audio += ["own"] * bool(Corrections(library.path).by_field())
    return ["id"] * has_features + of_audio * has_audio + ["beats"] * beats


def _annotate(library: "Library", inputs: list[str], given: Path | None, **options: Any) -> Iterator[Annotation]:
    known = None
    if given:
        from collannot_torch.labels import read_given

        known = read_given(given, library.model_file.vocabulary, say)
    if not inputs:
        say("Tagging the example clips. Name a file or a folder to tag your own music.")
    songs = library.stream(inputs or PACKAGE / "clips", given=known, remember=bool(inputs), **options)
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
