"""`collannot explain`"""

import os
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collannot_torch.audio.files import is_features
from collannot_torch.cli.console import say
from collannot_torch.cli.formats import json_lines, one_line
from collannot_torch.cli.options import (
    FORMAT_HELP,
    DeviceOption,
    IndexOption,
    LibraryModelOption,
    OutputOption,
    TrustOption,
)
from collannot_torch.cli.output import check_output, emit, format_for
from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.labels.vocabulary import Vocabulary, folded

if TYPE_CHECKING:
    from collannot_torch.inference.decision import Reason

BAR = 12
"""Characters for the longest push."""


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"


def explain(
    song: Annotated[str, typer.Argument(metavar="SONG", help="An audio file, or with --features a song's id.")],
    model: LibraryModelOption = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="LABEL", help="Explain this label or category, not the chosen ones."),
    ] = None,
    given: Annotated[Path | None, typer.Option(metavar="LABELS", help="A table of labels that are known.")] = None,
    features: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Use these in place of audio.")] = None,
    format: Annotated[Format | None, typer.Option(help=FORMAT_HELP)] = None,
    output: OutputOption = None,
    index: IndexOption = None,
    device: DeviceOption = None,
    trust_remote_code: TrustOption = False,
) -> None:
    """Show why a song got its labels: what the audio said, and which other labels pushed for or against."""
    if features is None and not Path(song).is_file():
        raise CollannotError(f"{song}: no such file")
    if is_features(song):
        raise CollannotError(f"name one of its songs: collannot explain ID --features {song}")
    check_output(output, [song, model, given, features])

    from collannot_torch import Library
    from collannot_torch.extraction import FeatureFile
    from collannot_torch.labels import read_given

    with Library(index, model, trust_remote_code=trust_remote_code) as library:
        tagger = library.model_file.tagger
        owners = {} if features or given else library.known(song)
    if not len(tagger.vocabulary):
        raise CollannotError("this model has only continuous targets, and so no labels to explain")
    asked = [place for label in labels or () for place in _places(label, tagger.vocabulary)]
    table = read_given(given, tagger.vocabulary, say) if given else {}
    known = table.get(song) or table.get(os.path.realpath(song)) or owners
    if given and not known:
        say(f"{given} gives no labels for {song}")
    songs = None if features is None else FeatureFile(features)
    if songs is not None:
        tagger.check_features(songs)
    if songs is not None and song not in songs and os.path.realpath(song) in songs:
        song = os.path.realpath(song)
    if songs is not None and song not in songs:
        raise CollannotError(f"{features} has no song {song!r}; it has ids such as {next(iter(songs))!r}")
    try:
        reasons = tagger.explain(song if songs is None else songs[song], known)
    except AudioError as error:
        say(str(error), style="red")
        raise typer.Exit(1) from None

    if (format or format_for(output, Format.table)) is Format.jsonl:
        emit(json_lines([reasons[place] for place in asked] or reasons), output)
    else:
        shown = [reasons[place] for place in asked] or [reason for reason in reasons if reason["chosen"]]
        closed = {f"{category}.{label}" for category, label in tagger.vocabulary.labels if category in known}
        emit(_paragraphs(shown, closed, reasons), output)
        say("The numbers are log-odds, and add up to the label's." if shown else "No label was chosen; try --label.")


def _places(name: str, vocabulary: Vocabulary) -> list[int]:
    """Of `category.label`, of a label in every category that has it, or of a category's labels."""
    from collannot_torch.labels.spelling import suggestion

    spellings = (map(folded, (f"{category}.{label}", label, category)) for category, label in vocabulary.labels)
    places = [place for place, own in enumerate(spellings) if folded(name) in own]
    if not places:
        choices = vocabulary.names if "." in name else [label for _, label in vocabulary.labels]
        raise CollannotError(f"the model has no label {name!r}{suggestion(name, choices)}")
    return places


def _paragraphs(reasons: Sequence["Reason"], given: set[str], others: Sequence["Reason"]) -> Iterator[str]:
    from collannot_torch.inference.decision import pushes

    parts = [[] if reason["label"] in given else pushes(reason, others) for reason in reasons]
    width = max((len(name) for own in parts for name, _ in own), default=0)
    longest = max([1.0, *(abs(push) for own in parts for _, push in own)])
    for reason, own in zip(reasons, parts, strict=True):
        verdict = "given" if reason["label"] in given else "chosen" if reason["chosen"] else "not chosen"
        lines = [f"{reason['label']}  {reason['probability']:.0%}, {verdict}"]
        for name, push in own:
            lines.append(f"  {name:{width}}  {push:+6.2f}  {'+-'[push < 0] * round(BAR * abs(push) / longest)}")
        yield "".join(f"{one_line(line).rstrip()}\n" for line in lines)
