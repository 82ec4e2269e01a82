"""`collannot train`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.errors import CollannotError


def train(
    labels: Annotated[list[Path], typer.Argument(metavar="LABELS...", help="Label tables, or folders per label.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The .safetensors file to write.")],
    config: Annotated[str, typer.Option(metavar="NAME|FILE", help="The features and the method.")] = "default",
    features: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Use these in place of audio.")] = None,
    vocabulary: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="Categories, labels and counts.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    runs: Annotated[Path, typer.Option(metavar="FOLDER", help="For TensorBoard logs and checkpoints.")] = Path("runs"),
) -> None:
    """Train a model on your own labels. The same command resumes an interrupted run."""
    from collannot_torch.config import load_config
    from collannot_torch.labels import load_vocabulary, read_labels

    settings = load_config(config, overrides or ())
    table = read_labels(labels, load_vocabulary(vocabulary) if vocabulary else None, check_files=features is None)
    _check_output(output)

    from collannot_torch import training

    taught = len(table) if table.splits is None else (table.splits == "train").sum()
    say(f"Training {settings.name} on {taught:,} songs and {len(table.vocabulary):,} labels")
    corpus = training.load_songs(table, settings.features, features)
    for path, error in corpus.failures:
        say(f"{path}: {error}", style="red")
    tagger = training.train(corpus, settings, run_folder=runs / output.stem)
    if training.join_launch().rank == 0:
        tagger.save(output)
        say(f"Wrote {output}. To see how it went: tensorboard --logdir {runs}")
    raise typer.Exit(1 if corpus.failures else 0)


def _check_output(output: Path) -> None:
    """Before the work, not after it. Only an older model is ever replaced."""
    from collannot_torch.models.header import read_header, ready_made_models

    if str(output) in ready_made_models():
        raise CollannotError(f"--model {output} means the ready-made model; name yours {output}.safetensors")
    if output.is_dir():
        raise CollannotError(f"{output} is a folder; name the model's file, such as {output / 'model.safetensors'}")
    if output.exists() and output.stat().st_size:
        try:
            read_header(output)
        except CollannotError as error:
            raise CollannotError(f"{output} exists and is not a model to replace; choose another name") from error
    output.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=output.parent).close()
