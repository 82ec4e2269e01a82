"""`collannot export`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.options import IndexOption, LibraryModelOption, TrustOption
from collannot_torch.cli.output import check_output, keep_receipt


class Input(StrEnum):
    features = "features"
    audio = "audio"


def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.pt2|FILE.onnx", help="The program to write.")],
    model: LibraryModelOption = None,
    input: Annotated[
        Input, typer.Option(help="From features a program gives probabilities. From audio it also chooses the labels.")
    ] = Input.features,
    index: IndexOption = None,
    trust_remote_code: TrustOption = False,
) -> None:
    """Save a model as a program that needs only torch, or only onnxruntime."""
    from collannot_torch import Library, Tagger

    with Library(index, model) as library:
        path = library.model_file.path
    check_output(output, [path])
    tagger = Tagger.load(path, "cpu", trust_remote_code=trust_remote_code)
    say(f"Tracing {path.stem} from {input} to {len(tagger.vocabulary):,} labels")
    tagger.export(output, input=input.value)
    keep_receipt(output)
    say(f"Wrote {output}")
