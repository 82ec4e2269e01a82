"""`collannot extract`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.options import ClusterOption, DeviceOption, TrustOption
from collannot_torch.errors import CollannotError
from collannot_torch.io.progress import track


def extract(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Audio files, or folders of them.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.npz", help="Write the features here.")],
    config: Annotated[str, typer.Option(metavar="NAME|FILE", help="The config that names the features.")] = "default",
    device: DeviceOption = None,
    cluster: ClusterOption = None,
    trust_remote_code: TrustOption = False,
) -> None:
    """Save the features of audio files, to train on or to tag later."""
    from collannot_torch.audio.decoders import start_decoder
    from collannot_torch.audio.files import find_audio
    from collannot_torch.config import load_config

    if output.suffix.lower() != ".npz":
        raise CollannotError(f"the name of the output should end in .npz, and {output} does not")
    if not any(map(os.path.lexists, inputs)):
        raise CollannotError(f"{inputs[0]}: no such file or folder")
    settings = load_config(config).features
    paths = list(find_audio(inputs))
    if not paths:
        raise CollannotError(f"found no audio files in {', '.join(inputs)}")

    start_decoder()
    from collannot_torch import extraction
    from collannot_torch.features.backbones import pinned

    if output.is_file() and output.stat().st_size and not extraction.FeatureFile.is_ours(output):
        raise CollannotError(f"{output} was not written by collannot; delete it, or choose another file")
    settings = pinned(settings.trusting(trust_remote_code))
    results = track(extraction.extract(paths, settings, cluster=cluster), "Extracting", len(paths))
    failures = extraction.write_features(output, results, settings)
    for failure in failures:
        say(f"{failure.path}: {failure.error}", style="red")
    done = len(paths) - len(failures)
    say(f"Wrote the features of {done} of {len(paths)} files to {output}" if done else f"Nothing to write to {output}")
    raise typer.Exit(1 if failures else 0)
