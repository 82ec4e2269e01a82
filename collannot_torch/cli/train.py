"""`collannot train`"""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.evaluate import AbsentIsNegative, AudioFolder, Columns, Top, read_table
from collannot_torch.cli.options import DeviceOption, TrustOption
from collannot_torch.errors import CollannotError

if TYPE_CHECKING:
    from collannot_torch.training import Trained

ENOUGH_SONGS = 10
SHOWN_RARE = 20


def train(
    labels: Annotated[list[Path], typer.Argument(metavar="LABELS...", help="Label tables, or folders per label.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The .safetensors file to write.")],
    config: Annotated[str, typer.Option(metavar="NAME|FILE", help="The features and the method.")] = "default",
    features: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Use these in place of audio.")] = None,
    vocabulary: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="Categories, labels and counts.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    columns: Columns = None,
    audio_folder: AudioFolder = None,
    top: Top = None,
    absent_is_negative: AbsentIsNegative = False,
    start: Annotated[str | None, typer.Option(metavar="FILE|NAME", help="A model to fine-tune or to extend.")] = None,
    runs: Annotated[Path, typer.Option(metavar="FOLDER", help="For TensorBoard logs and checkpoints.")] = Path("runs"),
    device: DeviceOption = None,
    trust_remote_code: TrustOption = False,
) -> None:
    """Train a model on your own labels. The same command resumes an interrupted run."""
    from collannot_torch.config import load_config
    from collannot_torch.models.header import features_for

    settings = load_config(config, overrides or ())
    settings = replace(settings, start=start or settings.start)
    listening = features_for(settings, trust_remote_code)
    table = read_table(
        labels, vocabulary, features, columns, audio_folder=audio_folder, top=top, absent_is_negative=absent_is_negative
    )
    _check_output(output)

    from collannot_torch import training
    from collannot_torch.training.run import check_trainer_options

    check_trainer_options(settings.trainer)
    taught = table if table.splits is None else table.subset(table.splits == "train")
    counts = {"label": len(table.vocabulary), "value": len(table.vocabulary.values)}
    targets = " and ".join(f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count)
    say(f"Training {settings.start or settings.name} on {len(taught):,} songs and {targets}")
    corpus = training.load_songs(table, listening, features)
    for path, error in corpus.failures:
        say(f"{path}: {error}", style="red")
    trained = training.fit(corpus, settings, run_folder=runs / output.stem)
    if training.join_launch().rank == 0:
        trained.tagger.save(output)
        for line in _accuracy(trained):
            say(line)
        if rare := [f"{name} ({songs})" for name, songs in taught.rare_labels(ENOUGH_SONGS).items()]:
            more = f" and {len(rare) - SHOWN_RARE:,} more" * (len(rare) > SHOWN_RARE)
            say(f"These labels need more songs, at least {ENOUGH_SONGS} each: {', '.join(rare[:SHOWN_RARE])}{more}")
        say(f"Wrote {output}. To see how it went: tensorboard --logdir {runs}")
    raise typer.Exit(1 if corpus.failures else 0)


def _accuracy(trained: "Trained") -> Iterator[str]:
    own = trained.measures
    yield "On the validation songs:" if trained.has_valid else "On training songs that were left out in turn:"
    rows, follows = {}, {category.name for category in trained.tagger.vocabulary.categories if category.follows}
    for name, category in own.by_category.items():
        if name in trained.untested:
            rows[name] = "too few artists for each label to tell"
        elif aucs := [label.auc for label in own.by_label[name].values() if math.isfinite(label.auc)]:
            right = f", {own.accuracy[name]:.0f}% right" if name in own.accuracy else ""
            rows[name] = f"F {category.f:.0f}, AUC {sum(aucs) / len(aucs):.0f}{right}"
        elif name not in follows:
            rows[name] = "too few songs to tell"
    for name, value in own.by_value.items():
        figures = f"R² {value.r2:.2f}, correlation {value.correlation:.2f}"
        rows[name] = figures if math.isfinite(value.r2) else "too few songs to tell"
    yield from (f"  {name:{max(map(len, rows))}}  {row}" for name, row in rows.items())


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
