"""`collannot export`"""

from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.options import ModelOption
from collannot_torch.errors import CollannotError


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.pt2", help="The program to write.")],
    model: ModelOption = "default",
) -> None:
    """Save a model's way from features to probabilities as a program that needs only torch."""
    if output.suffix != ".pt2":
        raise CollannotError(f"the name of the output should end in .pt2, and {output} does not")

    from collannot_torch import Tagger

    tagger = Tagger.load(model, "cpu")
    say(f"Tracing {model} from {', '.join(tagger.header.layout)} to {len(tagger.vocabulary):,} labels")
    tagger.export(output)
    say(f"Wrote {output}")
