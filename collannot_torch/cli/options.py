"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.cli.formats import Format

FORMAT_HELP = "A table, unless the output file's ending names another format."


def _use_device(context: typer.Context, name: str | None) -> None:
    """Through the environment, which also reaches the processes that a command starts."""
    if name:
        earlier = os.environ.get("COLLANNOT_DEVICE", "")
        context.call_on_close(lambda: os.environ.update(COLLANNOT_DEVICE=earlier))
        os.environ["COLLANNOT_DEVICE"] = name


FormatOption = Annotated[Format | None, typer.Option(help=FORMAT_HELP)]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the results here.")]
ModelOption = Annotated[str, typer.Option(metavar="FILE|NAME", help="A model file, or the name of a ready-made one.")]
LibraryModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|NAME", help="A model file or a ready-made model, if not the learnt one or else default."
    ),
]
IndexOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The library's index, if not COLLANNOT_INDEX or the usual one.")
]
IndexedModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|NAME", help="Whose tags to use, if not the learnt model or else the one that has tagged the most."
    ),
]
DeviceOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_use_device, help="cpu, cuda, cuda:N or mps, if not a CUDA GPU that works."),
]
TrustOption = Annotated[
    bool, typer.Option("--trust-remote-code", help="Let the model's backbone run the code that comes with it.")
]
ClusterOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Analyse on this Ray cluster.")]
