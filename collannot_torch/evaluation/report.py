"""An evaluation as tables to read, as JSON, and as files to keep."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, fields
from itertools import starmap
from pathlib import Path
from statistics import fmean
from typing import Any

from collannot_torch.evaluation.comparison import Evaluation, Interval
from collannot_torch.io.text import printable, safe_cell
from collannot_torch.labels.measures import PRECISION_AT, Agreement, LabelMeasures, Measures, Regression

Cell = str | int | float

_TITLES = {"f": "F", "macro_f": "Macro F", "auc": "AUC", "mean_average_precision": "mAP", "r2": "Mean R²"}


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
                "trained_on": evaluation.trained_on,
                "failures": evaluation.failures,
            }
        )
    )


def as_tables(evaluation: Evaluation, *, per_label: bool = False) -> str:
    """Return aligned Markdown tables, which read as well in a terminal."""
    table, measures = evaluation.table, evaluation.measures
    sizes = {"song" if table.stretches is None else "row": len(table), "label": len(table.vocabulary)}
    sizes["value"] = len(table.vocabulary.values)
    counted = ", ".join(f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in sizes.items() if count)
    parts = [f"{counted}, {evaluation.protocol}.{' In percent.' * bool(sizes['label'])}", *cautions(evaluation)]

    def by_tagger(title: str, part: Callable[[Measures], Mapping[str, Any]], cell: Callable[[Any], Cell]) -> None:
        if names := list(part(next(iter(measures.values())))):
            rows = ([name, *(cell(part(own)[name]) for own in measures.values())] for name in names)
            parts.append(markdown([title, *measures], rows))

    if sizes["label"]:
        overall = (
            (n, m.precision, m.recall, m.f, m.macro_f, m.auc, m.mean_average_precision) for n, m in measures.items()
        )
        songs = ([n, *astuple(m.per_song)[:4], *m.per_song.precision_at.values()] for n, m in measures.items())
        parts.append(markdown(["Overall", "Precision", "Recall", "F", "Macro F", "AUC", "mAP"], overall))
        parts.append(
            markdown(["Per song", "Precision", "Recall", "F", "AUC", *(f"P@{n}" for n in PRECISION_AT)], songs)
        )
    by_tagger("Precision / recall / F", lambda own: own.by_category, triple)
    by_tagger("Accuracy", lambda own: own.accuracy, float)
    by_tagger("Calibration error", lambda own: own.calibration_error, float)
    by_tagger("Soft labels: R² / correlation", lambda own: _soft_labels(own, per_label), _fit)
    by_tagger("Values: R² / correlation", lambda own: _with_mean(own.by_value), _fit)
    if evaluation.differences:
        parts.append(as_differences(evaluation))
    if per_label and sizes["label"]:
        header = ["Category", "Label", "Tagger", "Precision", "Recall", "F", "AUC", "AP", "Songs"]
        parts.append(markdown(header, _label_rows(evaluation), text_columns=3))
    return "\n\n".join(parts)


def as_differences(evaluation: Evaluation) -> str:
    differences = evaluation.differences
    titles = [_TITLES[name] for difference in differences[:1] for name in difference.intervals]
    gaps = ([f"{d.tagger} - {d.baseline}", *starmap(_interval, d.intervals.items())] for d in differences)
    return markdown(["Difference [95% interval]", *titles], gaps)


def save(evaluation: Evaluation, folder: Path) -> None:
    """Write `results.json`, `per_label.csv` and `predictions.csv`, which has a row for each song and tagger."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(as_json(evaluation) + "\n", encoding="utf-8")
    header = ["category", "label", "tagger", *(field.name for field in fields(LabelMeasures))]
    _write_csv(folder / "per_label.csv", header, _label_rows(evaluation))
    vocabulary = evaluation.table.vocabulary
    table = evaluation.table
    header = ["path" if table.is_audio else "id", *("start", "end") * (table.stretches is not None), "tagger"]
    header += [*(category.name for category in vocabulary.categories), *vocabulary.value_names, *vocabulary.names]
    _write_csv(folder / "predictions.csv", header, _prediction_rows(evaluation))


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


def cautions(evaluation: Evaluation) -> Iterator[str]:
    """Yield a sentence for each tagger that was, or may have been, trained on the songs that it is scored on."""
    for name, count in evaluation.trained_on.items():
        if count is None:
            yield f"{_text(name)} does not record its training songs, so it may have been trained on these."
        elif count:
            yield f"{_text(name)} was trained on {count:,} of these {len(evaluation.table):,}, so it scores too well."


def _with_mean(fits: Mapping[str, Regression]) -> dict[str, Regression]:
    """Add a row with the means of what is defined, if there are several rows."""
    columns = (
        [x for x in column if not math.isnan(x)] or [math.nan]
        for column in zip(*map(astuple, fits.values()), strict=True)
    )
    return {**fits, "(mean)": Regression(*map(fmean, columns))} if len(fits) > 1 else dict(fits)  # type: ignore[arg-type]


def _soft_labels(measures: Measures, per_label: bool) -> dict[str, Regression]:
    rows = list(_with_mean(measures.by_soft_label).items())
    return dict(rows if per_label else rows[-1:])


def _fit(regression: Regression) -> str:
    return " / ".join("-" if math.isnan(x) else f"{x:z.3f}" for x in (regression.r2, regression.correlation))


def _interval(name: str, interval: Interval) -> str:
    numbers = (f"{number:+.{3 if name == 'r2' else 1}f}" for number in astuple(interval))
    return "-" if math.isnan(interval.difference) else "{} [{}, {}]".format(*numbers)


def _label_rows(evaluation: Evaluation) -> Iterator[list[Cell]]:
    for category, label in evaluation.table.vocabulary.labels:
        for name, measures in evaluation.measures.items():
            yield [category, label, name, *astuple(measures.by_label[category][label])]


def _prediction_rows(evaluation: Evaluation) -> Iterator[list[Cell]]:
    table, vocabulary = evaluation.table, evaluation.table.vocabulary
    stretches = [[]] * len(table) if table.stretches is None else table.stretches.tolist()
    for name, predicted in evaluation.predictions.items():
        rows = zip(table.songs, stretches, *predicted, evaluation.values[name].tolist(), strict=True)
        for song, stretch, scores, chosen, values in rows:
            labels = (
                ";".join(category.labels[place] for place in chosen[span].nonzero()[0]) or "-"
                for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True)
            )
            yield [
                song,
                *(time if time < math.inf else "" for time in stretch),
                name,
                *labels,
                *values,
                *scores.tolist(),
            ]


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
