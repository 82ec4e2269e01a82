"""How the owner's answers, from corrections and from the files' own tags, stand beside the model's."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, cast

from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.spelling import spelling_key, split_labels
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.search.keys import parse_key
from collannot_torch.library.search.query import READY_MADE
from collannot_torch.library.teaching.corrections import BPM_LIMITS, Correction

TAGGED_FIELDS = ("genre", "mood", "bpm", "key")
"""The fields for which files have tags of their own."""


class Answer(NamedTuple):
    """What the owner says of one field of a song."""

    value: Correction
    source: Literal["correction", "file"]

    @property
    def words(self) -> tuple[str, ...]:
        return self.value if isinstance(self.value, tuple) else ()

    def meant(self, category: str, vocabulary: Vocabulary) -> list[str]:
        """Return the labels of a category that the words stand for, in any spelling or as synonyms."""
        places = (vocabulary.find(category, word) for word in self.words)
        return list(dict.fromkeys(vocabulary.labels[place][1] for place in places if place is not None))

    def closes(self, category: str, vocabulary: Vocabulary) -> bool:
        """Return whether the model's labels give way. A file tagged `Bebop` may still be the model's `Jazz`."""
        return self.source == "correction" or bool(self.meant(category, vocabulary))


def tagged_answer(field: str, tag: Any, vocabulary: Vocabulary) -> Answer | None:
    """Return what a file's tag says, with the labels that the vocabulary has in its spelling."""
    if field == "bpm":
        return Answer(tag, "file") if tag and BPM_LIMITS[0] <= tag <= BPM_LIMITS[1] else None
    if field == "key":
        return Answer(key, "file") if (key := parse_key(tag or "")) else None
    words = []
    for word in split_labels(tag or ""):
        # Stores write `Pop/Rock` for two genres.
        for part in [word] if vocabulary.find(field, word) is not None else split_labels(word, "/"):
            place = vocabulary.find(field, part)
            label = part if place is None else vocabulary.labels[place][1]
            words.append(label if spelling_key(label) == spelling_key(part) else part)
    return Answer(tuple(dict.fromkeys(words)), "file") if words else None


def evidence(answers: Mapping[str, Answer], vocabulary: Vocabulary) -> dict[str, list[str]]:
    """Return the categories of the model that a song's answers settle, with their labels."""
    known = {}
    for field, answer in answers.items():
        if (number := vocabulary.find_category(field)) is not None and answer.closes(field, vocabulary):
            known[vocabulary.categories[number].name] = answer.meant(field, vocabulary)
        # An owner who corrects a genre to House has named a style.
        for other in (READY_MADE + field, *["style"] * ((field, answer.source) == ("genre", "correction"))):
            if other not in answers and (labels := answer.meant(other, vocabulary)):
                known[other] = labels
    return known


def with_consequences(answers: Mapping[str, Answer], vocabulary: Vocabulary) -> dict[str, Answer]:
    """Add the words that follow from the owner's BPM and key, and let corrections overrule a ready-made category."""
    complete = dict(answers)
    for field, answer in answers.items():
        fact: Any = answer.value or None
        for category in vocabulary.categories:
            if category.follows == field:
                words = vocabulary.following(*((fact, None) if field == "bpm" else (None, fact)))[category.name]
                complete[category.name] = Answer(tuple(words), answer.source)
            elif category.name == READY_MADE + field and answer.source == "correction":
                complete[category.name] = Answer(tuple(answer.meant(category.name, vocabulary)), answer.source)
    return complete


def answered[Song: Annotation](song: Song, answers: Mapping[str, Answer], vocabulary: Vocabulary) -> Song:
    """Return an annotation in which the owner's answers replace the model's, and are marked in `own`."""
    if not answers:
        return song
    answers = with_consequences(answers, vocabulary)
    changed: dict[str, Any] = {**song, "labels": dict(song["labels"]), "scores": dict(song["scores"])}
    for field, answer in answers.items():
        if field in ("bpm", "key"):
            changed[field] = answer.value
            if not answer.value:
                del changed[field]
        elif isinstance(answer.value, float):
            changed["values"] = {**changed.get("values", {}), field: answer.value}
        else:
            labels, scores = song["labels"].get(field, []), song["scores"].get(field, {})
            if answer.closes(field, vocabulary):
                labels, scores = [], dict.fromkeys(scores, 0.0)
            changed["labels"][field] = [*answer.words, *labels]
            changed["scores"][field] = scores | dict.fromkeys((*answer.words, *answer.meant(field, vocabulary)), 1.0)
    return cast(Song, changed | {"own": {field: answer.source for field, answer in answers.items()}})
