"""`collannot timeline`"""

from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.formats import Format, render
from collannot_torch.cli.options import (
    DeviceOption,
    FormatOption,
    IndexOption,
    LibraryModelOption,
    OutputOption,
    TrustOption,
)
from collannot_torch.cli.output import check_output, emit, format_for
from collannot_torch.errors import AudioError


def timeline(
    song: Annotated[Path, typer.Argument(metavar="SONG", help="An audio file.", exists=True, dir_okay=False)],
    seconds: Annotated[float, typer.Option(metavar="S", min=5, max=240, help="The length of a section.")] = 30,
    model: LibraryModelOption = None,
    format: FormatOption = None,
    output: OutputOption = None,
    index: IndexOption = None,
    device: DeviceOption = None,
    trust_remote_code: TrustOption = False,
) -> None:
    """Tag each section of a long track or a mix."""
    from collannot_torch.audio.decoders import start_decoder
    from collannot_torch.library import Library

    check_output(output, [song, model])
    start_decoder()
    with Library(index, model, trust_remote_code=trust_remote_code) as library:
        tagger = library.model_file.tagger
    try:
        sections = tagger.timeline(song, seconds)
    except AudioError as error:
        say(str(error), style="red")
        raise typer.Exit(1) from None
    format = format or format_for(output, Format.table)
    emit(render(sections, format, tagger.vocabulary, ["start", "end", "bpm", "key"]), output)
