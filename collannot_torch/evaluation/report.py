"""An evaluation as tables to read, as JSON, and as files to keep."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

from collannot_torch.evaluation.bootstrap import Interval
from collannot_torch.evaluation.comparison import Evaluation
from collannot_torch.io.text import printable, safe_cell
from collannot_torch.labels.measures import PRECISION_AT, Agreement, LabelMeasures

Cell = str | int | float


def as_json(evaluation: Evaluation) -> str:
    """Every measure, unrounded, with null for what is undefined."""
    return json.dumps(
        _without_nan(
            {
                "protocol": evaluation.protocol,
                "songs": len(evaluation.table),
                "labels": len(evaluation.table.vocabulary),
                "results": {name: asdict(measures) for name, measures in evaluation.measures.items()},
                "differences": [asdict(difference) for difference in evaluation.differences],
                "failures": evaluation.failures,
            }
        )
    )


def as_tables(evaluation: Evaluation, *, per_label: bool = False) -> str:
    """Aligned Markdown tables, which read as well in a terminal."""
    table, measures = evaluation.table, evaluation.measures
    overall = ((n, m.precision, m.recall, m.f, m.macro_f, m.auc, m.mean_average_precision) for n, m in measures.items())
    songs = ([n, *astuple(m.per_song)[:4], *m.per_song.precision_at.values()] for n, m in measures.items())
    categories = (
        [category.name, *(triple(m.by_category[category.name]) for m in measures.values())]
        for category in table.vocabulary.categories
    )
    parts = [
        f"{len(table):,} songs, {len(table.vocabulary):,} labels, {evaluation.protocol}. In percent.",
        markdown(["Overall", "Precision", "Recall", "F", "Macro F", "AUC", "mAP"], overall),
        markdown(["Per song", "Precision", "Recall", "F", "AUC", *(f"P@{n}" for n in PRECISION_AT)], songs),
        markdown(["Precision / recall / F", *measures], categories),
        as_differences(evaluation),
    ]
    if per_label:
        header = ["Category", "Label", "Tagger", "Precision", "Recall", "F", "AUC", "AP", "Songs"]
        parts.append(markdown(header, _label_rows(evaluation), text_columns=3))
    return "\n\n".join(parts)


def as_differences(evaluation: Evaluation) -> str:
    gaps = ([f"{d.tagger} - {d.baseline}", *map(_interval, d.intervals.values())] for d in evaluation.differences)
    return markdown(["Difference [95% interval]", "F", "Macro F", "AUC", "mAP"], gaps)


def save(evaluation: Evaluation, folder: Path) -> None:
    """Write `results.json`, `per_label.csv` and `predictions.csv`, which has a row for each song and tagger."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(as_json(evaluation) + "\n", encoding="utf-8")
    header = ["category", "label", "tagger", *(field.name for field in fields(LabelMeasures))]
    _write_csv(folder / "per_label.csv", header, _label_rows(evaluation))
    vocabulary = evaluation.table.vocabulary
    header = ["path" if evaluation.table.is_audio else "id", "tagger", *(c.name for c in vocabulary.categories)]
    _write_csv(folder / "predictions.csv", [*header, *vocabulary.names], _prediction_rows(evaluation))


def triple(agreement: Agreement) -> str:
    """As in Duan et al. 2008, Table 3: precision / recall / F, or one number where they are equal."""
    values = (agreement.precision, agreement.recall, agreement.f)
    return " / ".join(map(_text, values[:1] if agreement.precision == agreement.recall else values))


def markdown(header: Sequence[str], rows: Iterable[Sequence[Cell]], text_columns: int = 1) -> str:
    """The first `text_columns` are aligned left and the others right. Floats get one decimal."""
    cells = [list(map(_text, row)) for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * (width - 1) + "-:"[column >= text_columns] for column, width in enumerate(widths)])
    layout = " | ".join(f"{{:{'<>'[column >= text_columns]}{width}}}" for column, width in enumerate(widths))
    return "\n".join(f"| {layout.format(*row)} |" for row in cells)


def _text(cell: Cell) -> str:
    if isinstance(cell, float):
        return "-" if math.isnan(cell) else f"{cell:.1f}"
    return printable(str(cell)).replace("\n", " ").replace("|", "\\|")


def _interval(interval: Interval) -> str:
    return "-" if math.isnan(interval.difference) else "{:+.1f} [{:+.1f}, {:+.1f}]".format(*astuple(interval))


def _label_rows(evaluation: Evaluation) -> Iterator[list[Cell]]:
    for category, label in evaluation.table.vocabulary.labels:
        for name, measures in evaluation.measures.items():
            yield [category, label, name, *astuple(measures.by_label[category][label])]


def _prediction_rows(evaluation: Evaluation) -> Iterator[list[Cell]]:
    vocabulary = evaluation.table.vocabulary
    for name, predicted in evaluation.predictions.items():
        for song, scores, chosen in zip(evaluation.table.songs, *predicted, strict=True):
            labels = (
                ";".join(category.labels[place] for place in chosen[span].nonzero()[0]) or "-"
                for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True)
            )
            yield [song, name, *labels, *scores.tolist()]


def _write_csv(path: Path, header: Sequence[Cell], rows: Iterable[Sequence[Cell]]) -> None:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        for part in ([header], rows):
            cells = ([safe_cell(c) if isinstance(c, str) else _without_nan(c) for c in row] for row in part)
            csv.writer(file).writerows(cells)


def _without_nan(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    return list(map(_without_nan, value)) if isinstance(value, list) else value
