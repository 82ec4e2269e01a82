"""`collannot similar`"""

from typing import Annotated

import typer

from collannot_torch.cli.matches import ListFormatOption, show_matches
from collannot_torch.cli.options import IndexedModelOption, IndexOption, LimitOption, OutputOption
from collannot_torch.cli.output import check_output


def similar(
    songs: Annotated[list[str], typer.Argument(metavar="SONG", help="Audio files or folders, tagged or not.")],
    limit: LimitOption = 20,
    format: ListFormatOption = None,
    output: OutputOption = None,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """List the tagged songs that are most like one song or several."""
    from collannot_torch.library import Library

    with Library(index, model) as library:
        check_output(output, [*songs, model, library.path])
        show_matches(library.similar(songs, limit), format, output)
