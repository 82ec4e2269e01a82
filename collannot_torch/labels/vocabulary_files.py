"""Vocabularies declared in YAML: the bundled ones and users' own."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import yaml

from collannot_torch.errors import CollannotError
from collannot_torch.labels.problems import suggestion
from collannot_torch.labels.sheet import read_text
from collannot_torch.labels.vocabulary import Category, Vocabulary, folded

BUNDLED = Path(__file__).with_name("vocabularies")
MOST_LABELS = 5000

_LAYOUT = "write a category as `genre: {labels: [Rock, Pop, Jazz], count: [1, 2]}`"


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, for `No` and `80` are labels, and lets no key replace an earlier one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        mapping = super().construct_mapping(node, deep)
        if repeated := _repeated(key.value for key, _ in node.value):
            raise ValueError(f"{repeated!r} appears twice")
        return mapping


def load_vocabulary(name_or_file: str | Path) -> Vocabulary:
    """A bundled vocabulary such as `duan2008`, or a YAML file that maps each category to its `labels` and `count`."""
    bundled = {path.stem: path for path in BUNDLED.glob("*.yaml")}
    path = bundled.get(str(name_or_file), Path(name_or_file))
    if not path.exists():
        raise CollannotError(f"vocabulary {name_or_file} is neither a file nor one of: {', '.join(sorted(bundled))}")
    try:
        return _vocabulary(yaml.load(read_text(path), _TextLoader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise CollannotError(f"{path}{line}: not YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise CollannotError(f"{path}: {error}") from error


def _vocabulary(document: object) -> Vocabulary:
    if not isinstance(document, dict) or not document:
        raise ValueError(f"no categories; {_LAYOUT}")
    vocabulary = Vocabulary(tuple(_category(name.strip(), entry) for name, entry in document.items()))
    if len(vocabulary) > MOST_LABELS:
        raise ValueError(f"{len(vocabulary):,} labels; the limit is {MOST_LABELS:,}")
    return vocabulary


def _category(name: str, entry: object) -> Category:
    fields = {folded(key): value for key, value in entry.items()} if isinstance(entry, dict) else {"labels": entry}
    for key in fields.keys() - {"labels", "count"}:
        raise ValueError(f"{name} has the unknown key {key!r}{suggestion(key, ['labels', 'count'])}; {_LAYOUT}")
    labels = fields.get("labels")
    if not (isinstance(labels, list) and labels and all(isinstance(label, str) and label.strip() for label in labels)):
        raise ValueError(f"{name} needs a list of labels; {_LAYOUT}")
    if repeated := _repeated(labels):
        raise ValueError(f"{name} lists {repeated!r} twice")
    match fields.get("count", ["0", str(len(labels))]):
        case [str(fewest), str(most)] | (str(fewest) as most) if (
            fewest.isdecimal() and most.isdecimal() and int(fewest) <= int(most) and 0 < int(most) <= len(labels)
        ):
            return Category(name, tuple(label.strip() for label in labels), int(fewest), int(most))
    raise ValueError(f"the count of {name} must be a number or [fewest, most], within its {len(labels)} labels")


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, uses in Counter(map(folded, names)).items() if uses > 1), None)
