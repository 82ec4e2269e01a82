"""Read `evidence.yaml`: the vocabulary, and the yes-or-no questions from whose answers its labels follow."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import torch
import yaml
from collannot_torch.features.backbones.musicnn.tags import TAGS
from torch import Tensor

from collannot_torch.labels.vocabulary import Category, Vocabulary

UNKNOWN = torch.nan
TAGGED = "emotify.tagged"
"""The word of songs that have any of MagnaTagATune's tags."""

_COLUMNS = {
    "msd": ("msd_tags", TAGS["msd"]),
    "mtt": ("mtt_tags", TAGS["mtt"]),
    "tracker": ("bpm", ("bpm",)),
    "key": ("major", ("major",)),
}


@dataclass(frozen=True)
class Question:
    """The fields are explained in `evidence.yaml`."""

    label: int
    """The place on the label axis for which the answer yes speaks."""
    scale: bool = False
    """The next two places are a scale's middle and its other end."""
    has: list[str] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)
    rest: list[str] = field(default_factory=list)
    unsure: list[str] = field(default_factory=list)
    teacher: dict[str, float] = field(default_factory=dict)
    cut: float = 0.0
    heard: list[str] = field(default_factory=list)

    def answer(self, words: set[str]) -> float:
        """What people said of a song: 1, 0 or `UNKNOWN`."""
        has, lacks, rest, unsure = (not words.isdisjoint(x) for x in (self.has, self.lacks, self.rest, self.unsure))
        return UNKNOWN if unsure or (has and lacks) or not (has or lacks or rest) else float(has)

    def tag_answer(self, words: set[str]) -> float:
        if TAGGED not in words or not self.heard:
            return UNKNOWN
        return float(any(f"tag.{tag}" in words for tag in self.heard))


def _read() -> tuple[Vocabulary, list[Question], tuple[tuple[int, int], ...]]:
    categories: list[Category] = []
    questions, conflicts = [], []
    for name, entry in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()).items():
        start = sum(len(category.labels) for category in categories)
        if "scale" in entry:
            categories.append(Category(name, tuple(entry["scale"]), 1, 1))
            questions.append(Question(start, **entry | {"scale": True}))
            continue
        places = {label: place for place, label in enumerate(entry["labels"], start)}
        categories.append(Category(name, tuple(places), *entry["count"]))
        questions += [Question(places[label], **evidence) for label, evidence in entry["labels"].items()]
        for label, rivals in entry.get("conflicts", {}).items():
            conflicts += [(min(pair), max(pair)) for pair in product([places[label]], map(places.__getitem__, rivals))]
    return Vocabulary(tuple(categories)), questions, tuple(conflicts)


VOCABULARY, QUESTIONS, CONFLICTS = _read()
GENRES = VOCABULARY.spans[0]
MIDDLES = [question.label + 1 for question in QUESTIONS if question.scale]


def teacher_weights() -> dict[str, Tensor]:
    """`(dims, questions)` for each stream that a teacher reads."""
    weights = {stream: torch.zeros(len(columns), len(QUESTIONS)) for stream, columns in _COLUMNS.values()}
    for place, question in enumerate(QUESTIONS):
        for name, weight in question.teacher.items():
            source, column = name.split(".", 1)
            stream, columns = _COLUMNS[source]
            weights[stream][columns.index(column), place] = weight
    return weights


def question_loadings() -> Tensor:
    """`(questions, labels)`: what a question's log-odds add to each label's. A scale's two ends take half each."""
    loadings = torch.zeros(len(QUESTIONS), len(VOCABULARY))
    for row, question in zip(loadings, QUESTIONS, strict=True):
        shares = (0.5, 0, -0.5) if question.scale else (1,)
        row[question.label : question.label + len(shares)] = torch.tensor(shares)
    return loadings
