"""`collannot search`"""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from collannot_torch.cli.matches import ListFormatOption, show_matches
from collannot_torch.cli.options import IndexedModelOption, IndexOption, LimitOption, OutputOption
from collannot_torch.cli.output import check_output


class WordsCommand(TyperCommand):
    """Takes `-slow` for a word, where the parser would see the options `-s`, `-l` and `-o w`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        negated = [word for word in args if re.match(r"-(?!-|n\d)..", word)]
        rest = [word for word in args if word not in negated]
        return super().parse_args(ctx, [*rest, *negated] if "--" in rest else [*rest, "--", *negated])


def search(
    words: Annotated[
        list[str],
        typer.Argument(metavar="WORD", help="Labels, such as: jazz female -fast. Also: category.label"),
    ],
    limit: LimitOption = 20,
    format: ListFormatOption = None,
    output: OutputOption = None,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """List the tagged songs that best fit some words."""
    from collannot_torch.library import Library

    with Library(index, model) as library:
        check_output(output, [model, library.path])
        show_matches(library.search(words, limit), format, output)
