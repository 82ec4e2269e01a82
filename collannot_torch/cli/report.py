"""`collannot report`"""

import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.options import IndexedModelOption, IndexOption
from collannot_torch.cli.output import check_output, writing_to


def report(
    folders: Annotated[
        list[str] | None, typer.Argument(metavar="FOLDER", help="Show only the songs in these folders.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The page.")] = Path("report.html"),
    open: Annotated[bool, typer.Option("--open", help="Show the page in a browser.")] = False,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """Write one web page to browse, filter and play the tagged songs."""
    from collannot_torch.library import Library

    with Library(index, model) as library:
        check_output(output, [model, library.path])
        with writing_to(output) as draft:
            count = library.report(draft, folders or ())
    say(f"Wrote {output} with {count:,} song{'s' * (count != 1)}.")
    if not count:
        say("A report shows songs that are tagged and on the disk now; run `collannot tag FOLDER` first.")
    if open:
        webbrowser.open(output.resolve().as_uri())
