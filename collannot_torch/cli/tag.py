"""`collannot tag`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.annotation import Annotation
from collannot_torch.cli.formats import Format, FormatOption, render
from collannot_torch.cli.output import OutputOption, check_output, emit, format_for
from collannot_torch.console import say, track
from collannot_torch.folders import PACKAGE


def tag(
    inputs: Annotated[list[str] | None, typer.Argument(metavar="INPUT...")] = None,
    model: Annotated[str, typer.Option(metavar="FILE|NAME", help="A model file or a ready-made model.")] = "default",
    format: FormatOption = None,
    output: OutputOption = None,
    given: Annotated[Path | None, typer.Option(metavar="LABELS", help="A table of labels that are known.")] = None,
    beats: Annotated[bool, typer.Option("--beats", help="List the time of every beat.")] = False,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Analyse on this Ray cluster.")] = None,
) -> None:
    """Tag audio files, folders of them, or an .npz of features."""
    from collannot_torch import Tagger
    from collannot_torch.labels import read_given

    inputs = inputs or [str(PACKAGE / "clips")]
    check_output(output, [*inputs, model, given])
    tagger = Tagger.load(model)
    known = read_given(given, tagger.vocabulary, say) if given else None
    failures = []

    def annotations() -> Iterator[Annotation]:
        for annotation in track(tagger.stream(inputs, given=known, beats=beats, cluster=cluster), "Tagging"):
            if "error" in annotation:
                failures.append(annotation)
            yield annotation

    facts = ["id"] if inputs[0].endswith(".npz") else ["path", "duration", "bpm", "key"]
    emit(render(annotations(), format or format_for(output, Format.table), tagger.vocabulary, facts), output)
    raise typer.Exit(1 if failures else 0)
