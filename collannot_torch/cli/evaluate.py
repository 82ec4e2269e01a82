"""`collannot evaluate`"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from collannot_torch.cli.console import say
from collannot_torch.cli.options import DeviceOption, TrustOption
from collannot_torch.cli.output import emit

if TYPE_CHECKING:
    from collannot_torch.labels import LabelTable


class Format(StrEnum):
    table = "table"
    json = "json"


class Split(StrEnum):
    folds = "folds"
    fixed = "fixed"
    paper = "paper"
    train = "train"
    valid = "valid"
    test = "test"
    all = "all"


Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME[=ROLE],...", help="Learn only the named columns, or say what a column is for."),
]
AudioFolder = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The tables' paths start in this folder.")]
Top = Annotated[int | None, typer.Option(metavar="N", min=1, help="Keep only the N commonest labels.")]
AbsentIsNegative = Annotated[
    bool, typer.Option("--absent-is-negative", help="Take an empty cell to mean no label, as benchmarks do.")
]


class ListsAfterLabels(TyperCommand):
    """Once the labels are named, reads `--config a b` as `--config a --config b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or args[0].startswith("-"):
            return super().parse_args(ctx, args)
        spelt_out: list[str] = []
        option = ""
        for argument in args:
            if argument.startswith("-"):
                option = argument
            elif option in ("--config", "--model", "--given", "--ignore", "--set") and spelt_out[-1] != option:
                spelt_out.append(option)
            spelt_out.append(argument)
        return super().parse_args(ctx, spelt_out)


def read_table(
    paths: list[Path], vocabulary: str | None, features: Path | None, columns: list[str] | None, **options: Any
) -> "LabelTable":
    """Read the label tables, and say what each column was taken for. `options` are those of `read_labels`."""
    from collannot_torch.labels import load_vocabulary, read_labels

    declared = load_vocabulary(vocabulary) if vocabulary else None
    table = read_labels(paths, declared, check_files=features is None, columns=columns or (), **options)
    for line in table.describe():
        say(line)
    return table


def _list(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=f"{metavar}...", help=help, show_default=False)


def evaluate(
    labels: Annotated[list[Path], typer.Argument(metavar="LABELS...", help="Label tables.", show_default=False)],
    configs: Annotated[list[str] | None, _list("--config", "NAME|FILE", "Train and score these.")] = None,
    models: Annotated[list[str] | None, _list("--model", "FILE|NAME", "Score these as they are.")] = None,
    features: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Use these features, not audio.")] = None,
    vocabulary: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="Declared labels and counts.")] = None,
    columns: Columns = None,
    audio_folder: AudioFolder = None,
    top: Top = None,
    absent_is_negative: AbsentIsNegative = False,
    overrides: Annotated[list[str] | None, _list("--set", "KEY=VALUE", "Change a setting of every config.")] = None,
    given: Annotated[list[str] | None, _list("--given", "CATEGORY", "Reveal these, and score the rest.")] = None,
    ignore: Annotated[list[str] | None, _list("--ignore", "CATEGORY", "Leave these out of the scores.")] = None,
    split: Annotated[
        Split | None, typer.Option(help="Cross-validate, train on a random quarter (paper), or score one split.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Draw this many folds, keeping artists together.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For drawn splits and the bootstrap.")] = 0,
    format: Annotated[Format, typer.Option("--format")] = Format.table,
    per_label: Annotated[bool, typer.Option("--per-label", help="Add a table with every label.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Keep results and predictions here.")] = None,
    device: DeviceOption = None,
    trust_remote_code: TrustOption = False,
) -> None:
    """Measure configs or models against a label table."""
    table = read_table(
        labels, vocabulary, features, columns, audio_folder=audio_folder, top=top, absent_is_negative=absent_is_negative
    )

    from collannot_torch.evaluation import evaluate, report

    if save:
        save.mkdir(parents=True, exist_ok=True)
    evaluation = evaluate(
        table,
        configs=configs or (),
        models=models or (),
        features=features,
        overrides=overrides or (),
        given=given or (),
        ignore=ignore or (),
        split=split,
        folds=folds,
        seed=seed,
        trust_remote_code=trust_remote_code,
    )
    text = report.as_json(evaluation) if format is Format.json else report.as_tables(evaluation, per_label=per_label)
    emit([text], None)
    if save:
        report.save(evaluation, save)
    for line in report.cautions(evaluation) if format is Format.json else ():
        say(line)
    for path, error in evaluation.failures.items():
        say(f"left out {path}: {error}", style="red")
    raise typer.Exit(1 if evaluation.failures else 0)
