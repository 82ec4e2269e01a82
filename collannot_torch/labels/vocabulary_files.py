"""Vocabularies declared in YAML: the bundled ones and users' own."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from collannot_torch.errors import CollannotError
from collannot_torch.labels.sheet import read_text
from collannot_torch.labels.spelling import folded, suggestion
from collannot_torch.labels.vocabulary import Category, Value, Vocabulary

BUNDLED = Path(__file__).with_name("vocabularies")
MOST_LABELS = 5000

_KEYS = ("labels", "count", "implies", "excludes", "synonyms", "prerequisite", "follows", "bounds", "range")
_LAYOUT = "write a category as `genre: {labels: [Rock, Pop, Jazz], count: [1, 2]}`"

Entry = dict[str, Any]


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, for `No` and `80` are labels, and lets no key replace an earlier one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        mapping = super().construct_mapping(node, deep)
        if repeated := _repeated(key.value for key, _ in node.value):
            raise ValueError(f"{repeated!r} appears twice")
        return mapping


def load_vocabulary(name_or_file: str | Path) -> Vocabulary:
    """Load a bundled vocabulary such as `duan2008`, or a YAML file of the form that docs/labels.md describes."""
    bundled = {path.stem: path for path in BUNDLED.glob("*.yaml")}
    path = bundled.get(str(name_or_file), Path(name_or_file))
    if not path.exists():
        raise CollannotError(f"vocabulary {name_or_file} is neither a file nor one of: {', '.join(sorted(bundled))}")
    text = read_text(path)
    try:
        return _vocabulary(yaml.load(text, _TextLoader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise CollannotError(f"{path}{line}: not YAML: {error.problem}") from error
    except RecursionError as error:
        raise CollannotError(f"{path} is nested too deeply to be a vocabulary") from error
    except (yaml.YAMLError, ValueError, CollannotError) as error:
        raise CollannotError(f"{path}: {error}") from error


def _vocabulary(document: object) -> Vocabulary:
    if not isinstance(document, dict) or not document:
        raise ValueError(f"no categories; {_LAYOUT}")
    entries = {name.strip(): _entry(name, entry) for name, entry in document.items()}
    values = tuple(_value(name, entry) for name, entry in entries.items() if "range" in entry)
    entries = {name: entry for name, entry in entries.items() if "range" not in entry}
    plain = Vocabulary(tuple(_category(name, entry) for name, entry in entries.items()), values=values)
    if len(plain) > MOST_LABELS:
        raise ValueError(f"{len(plain):,} labels; the limit is {MOST_LABELS:,}")

    def pairs(key: str) -> Iterator[tuple[str, str, str]]:
        for name, entry in entries.items():
            if not isinstance(mapping := entry.get(key, {}), dict):
                raise ValueError(f"{key} of {name} must map labels to lists, as in `{key}: {{House: [Electronic]}}`")
            for label, others in mapping.items():
                yield from ((name, _name(plain, name, label), other) for other in _texts(others, f"{key} of {label}"))

    prerequisites = [
        _name(plain, name, label)
        for name, entry in entries.items()
        for label in _texts(entry.get("prerequisite", []), f"the prerequisite in {name}")
    ]
    if prerequisites[1:]:
        raise ValueError(f"only one label can be the prerequisite, not {' and '.join(prerequisites)}")
    vocabulary = replace(
        plain,
        implies=tuple((own, _name(plain, name, other, own)) for name, own, other in pairs("implies")),
        excludes=tuple((own, _name(plain, name, other, own)) for name, own, other in pairs("excludes")),
        synonyms=tuple((word, own) for _, own, word in pairs("synonyms")),
        prerequisite=next(iter(prerequisites), None),
    )
    vocabulary.check_rules()
    return vocabulary


def _entry(name: str, entry: object) -> Entry:
    fields = {folded(key): value for key, value in entry.items()} if isinstance(entry, dict) else {"labels": entry}
    for key in fields.keys() - _KEYS:
        raise ValueError(f"{name} has the unknown key {key!r}{suggestion(key, _KEYS)}; {_LAYOUT}")
    return fields


def _value(name: str, entry: Entry) -> Value:
    bounds = _rising(entry["range"], f"the range of {name}")
    if len(bounds) != 2 or len(entry) > 1:
        raise ValueError(f"write a continuous target as `{name}: {{range: [0, 1]}}`, with no other keys")
    return Value(name, *bounds)


def _category(name: str, entry: Entry) -> Category:
    labels = entry.get("labels")
    if not (isinstance(labels, list) and labels and all(isinstance(label, str) and label.strip() for label in labels)):
        raise ValueError(f"{name} needs a list of labels; {_LAYOUT}")
    if repeated := _repeated(labels):
        raise ValueError(f"{name} lists {repeated!r} twice")
    labels = tuple(label.strip() for label in labels)
    if entry.keys() & {"follows", "bounds"}:
        follows, bounds = entry.get("follows"), _rising(entry.get("bounds", []), f"the bounds of {name}")
        if (follows, len(labels)) not in (("bpm", len(bounds) + 1), ("key", 2)):
            forms = "`follows: bpm` with a bound between every two labels, or `follows: key` with two labels"
            raise ValueError(f"{name} must have {forms}")
        return Category(name, labels, 0, 1, follows, bounds)
    match entry.get("count", ["0", str(len(labels))]):
        case [str(fewest), str(most)] | (str(fewest) as most) if (
            fewest.isdecimal() and most.isdecimal() and int(fewest) <= int(most) and 0 < int(most) <= len(labels)
        ):
            return Category(name, labels, int(fewest), int(most))
    raise ValueError(f"the count of {name} must be a number or [fewest, most], within its {len(labels)} labels")


def _name(vocabulary: Vocabulary, category: str, label: str, besides: str = "") -> str:
    """Return the full name of a label, which is looked for in the given category first."""
    for places in ([vocabulary.find(category, label)], vocabulary.search(label)):
        names = [vocabulary.names[place] for place in places if place is not None]
        if len(names := [name for name in names if name != besides]) == 1:
            return names[0]
    hint = f"; write {' or '.join(names)}" if names else suggestion(label, (own for _, own in vocabulary.labels))
    raise ValueError(f"{category} names {label!r}, which is {'several labels' if names else 'no other label'}{hint}")


def _texts(entry: object, subject: str) -> list[str]:
    texts = entry if isinstance(entry, list) else [entry]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise ValueError(f"{subject} must be a word or a list of words")
    return list(map(str, texts))


def _rising(entry: object, subject: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, _texts(entry, subject)))
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)) or list(numbers) != sorted(set(numbers)):
        raise ValueError(f"{subject} must be a list of rising numbers")
    return numbers


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, uses in Counter(map(folded, names)).items() if uses > 1), None)
