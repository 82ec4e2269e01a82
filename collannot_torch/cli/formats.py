"""Results as text: a table for people, JSON lines for programs, CSV for spreadsheets."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any

from collannot_torch.io.text import printable, safe_cell
from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


def render(
    annotations: Iterable[Annotation], format: Format, vocabulary: Vocabulary, facts: Sequence[str]
) -> Iterator[str]:
    """Yield one record for each annotation. `facts` are the keys that CSV has columns for, before labels and scores."""
    match format:
        case Format.table:
            return (_paragraph(annotation, vocabulary) for annotation in annotations if "error" not in annotation)
        case Format.jsonl:
            return json_lines(annotations)
        case Format.csv:
            categories = (category.name for category in vocabulary.categories)
            header = [*facts, *categories, *vocabulary.value_names, *vocabulary.names, "error"]
            return csv_lines(header, (_cells(annotation, vocabulary, facts) for annotation in annotations))


def json_lines(records: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    return map(json.dumps, records)


def csv_lines(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    yield _csv_line(header)
    yield from map(_csv_line, rows)


def song_name(annotation: Annotation) -> str:
    return annotation["path"] if "path" in annotation else annotation["id"]


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def clock(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def _csv_line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(safe_cell(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n")


def _cells(annotation: Mapping[str, Any], vocabulary: Vocabulary, facts: Sequence[str]) -> list[object]:
    given = (annotation.get(fact) for fact in facts)
    cells = [";".join(map(str, fact)) if isinstance(fact, list | dict) else fact for fact in given]
    labels, values, scores = (annotation.get(part, {}) for part in ("labels", "values", "scores"))
    cells += (";".join(labels[c.name]) or "-" if c.name in labels else None for c in vocabulary.categories)
    cells += map(values.get, vocabulary.value_names)
    cells += (scores.get(category, {}).get(label) for category, label in vocabulary.labels)
    return [*cells, annotation.get("error")]


def _paragraph(annotation: Annotation, vocabulary: Vocabulary) -> str:
    """Return the song and its facts, then a row for each category and value. What is not music has no empty rows.

    Rows do not depend on other songs, so they can stream.
    """
    own, applies, rows = annotation.get("own", {}), vocabulary.applies_to(annotation["labels"]), {}
    for category, labels in annotation["labels"].items():
        words = labels if category in own else [f"{w} {annotation['scores'][category][w]:.0%}" for w in labels]
        if words or applies:
            rows[category] = (", ".join(words) or "-") + _whose(annotation, category)
    for name, value in annotation.get("values", {}).items():
        rows[name] = (f"{value:.2f}" if abs(value) >= 0.01 else f"{value:.2g}") + _whose(annotation, name)
    if annotation.get("beats"):
        rows["beats at"] = " ".join(f"{time:.2f}" for time in annotation["beats"])
    width = max(map(len, rows), default=0)
    lines = [_heading(annotation), *(f"  {name:{width}}  {text}" for name, text in rows.items())]
    return "".join(f"{one_line(line)}\n" for line in lines)


def _heading(annotation: Annotation) -> str:
    if "start" in annotation and "track" not in annotation:
        name, facts = f"{clock(annotation['start'])} to {clock(annotation['end'])}", []
    else:
        name = song_name(annotation) + (f", track {annotation['track']}" if "track" in annotation else "")
        facts = [clock(annotation["duration"])] if "duration" in annotation else []
    if annotation.get("bpm"):
        facts.append(f"{annotation['bpm']:.0f} BPM{_whose(annotation, 'bpm')}")
    if "key" in annotation:
        facts.append(annotation["key"] + _whose(annotation, "key"))
    return f"{name}  ({', '.join(facts)})" if facts else name


def _whose(annotation: Annotation, field: str) -> str:
    return " (yours)" if field in annotation.get("own", {}) else ""
