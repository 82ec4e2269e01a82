"""The fields that are written, under names that do not depend on the file's format, and what their values mean."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from collannot_torch.errors import CollannotError
from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary

Fields = Mapping[str, list[str]]
"""Values by field: `genre`, `mood`, `bpm`, `key`, and a `COLLANNOT_CATEGORY` for any other category."""

SURE = 0.5
"""A label that was chosen only because its category must have one is less likely than this."""

MUSIC = "Music"
"""The label of the category `kind` without which a song gets no other."""

OWN_PREFIX = "COLLANNOT_"
STANDARD_NAMES = {"genre": "GENRE", "mood": "MOOD", "bpm": "BPM", "key": "INITIALKEY"}
"""The fields that players show, and their names in Vorbis comments."""

_OTHER_NAMES = {
    "genre": "GENRES TCON",
    "mood": "MOODS TMOO COMM:MUSICMATCHMOOD",
    "bpm": "TEMPO FBPM TBPM TMPO BEATSPERMINUTE BPM(BEATSPERMINUTE)",
    "key": "KEY TKEY MUSICALKEY",
}
_FIELD_OF_NAME = {name: field for field, own in STANDARD_NAMES.items() for name in [own, *_OTHER_NAMES[field].split()]}
_FIELD_OF_CATEGORY = {"emotion": "mood", "affective": "mood"} | {field: field for field in STANDARD_NAMES}

_PLACEHOLDER = re.compile(
    r"|unknown( (genre|mood|key))?|others?|none|null|n/a|undefined|not set|(no )?genre|no key|255"
    r"|unbekannt|inconnu|desconocido|sconosciuto",
    re.IGNORECASE,
)
FILLERS = " \t\r\n\0\xa0<>[]()?.,;/-\u2013\u2014"
"""What stands around a placeholder, or alone in its place. Stars, emoji and text in an unknown code page are values."""
_LONGEST_KEY = 20
_SHARPS = {"Db": "C#", "Eb": "D#", "Gb": "F#", "Ab": "G#", "Bb": "A#"}


class Change(NamedTuple):
    field: str
    old: list[str]
    new: list[str]


def field_of_category(category: str) -> str:
    return _FIELD_OF_CATEGORY.get(category.lower()) or OWN_PREFIX + quote(category.upper(), safe=" ").replace("~", "")


def field_of_entry(common_name: str, values: list[str]) -> str | None:
    """The field that an entry of a file holds, under whichever of its usual names."""
    if common_name.startswith(OWN_PREFIX):
        return common_name
    name = re.sub(r"^WM/|[ _-]", "", common_name)
    # Some programs keep a word such as Allegro under TEMPO, and data of their own under KEY.
    if name == "TEMPO" and not any(re.search("[0-9]", value) or is_placeholder("bpm", value) for value in values):
        return None
    return None if name == "KEY" and len("".join(values)) > _LONGEST_KEY else _FIELD_OF_NAME.get(name)


def check_fields(names: Iterable[str] | None, vocabulary: Vocabulary) -> None:
    """Refuse a choice of fields that names anything but `bpm`, `key` and the model's categories."""
    categories = [category.name for category in vocabulary.categories if is_written(category.name)]
    known = dict.fromkeys([*STANDARD_NAMES, *categories])
    for name in [] if names is None else list(names) or [""]:
        if field_of_category(name.strip()) not in map(field_of_category, known):
            raise CollannotError(f"no field is called {name!r}; choose from {', '.join(known)}")


def fields_of(annotation: Annotation) -> dict[str, list[str]]:
    """What an annotation is sure enough of to write."""
    fields: dict[str, list[str]] = {}
    for category, labels in annotation["labels"].items():
        scores, field = annotation["scores"].get(category, {}), field_of_category(category)
        is_wanted = is_written(category) or (category == "kind" and MUSIC not in scores)
        sure = [label for label in labels if scores.get(label, 1) >= SURE]
        if is_wanted and sure and field != "bpm":  # Players take only a number there.
            fields[field] = list(dict.fromkeys([*fields.get(field, []), *sure]))
    if annotation.get("bpm"):
        fields["bpm"] = [str(round(annotation["bpm"]))]
    if annotation.get("key"):
        fields["key"] = [annotation["key"].replace(" major", "").replace(" minor", "m")]
    # A search result shows the file's own tags, which must not be rewritten and so become ours.
    held = {name for name, source in annotation.get("own", {}).items() if source == "file"}
    return {field: values for field, values in fields.items() if field not in held}


def corrected_fields(annotation: Annotation) -> list[str]:
    corrected = (name for name, source in annotation.get("own", {}).items() if source == "correction")
    return [field_of_category(name) for name in corrected if is_written(name)]


def is_written(category: str) -> bool:
    """A model that has learnt its owner's genres keeps the ready-made ones, which would only be their rivals."""
    return category != "kind" and not category.startswith("ready_made_")


def is_placeholder(field: str, value: str) -> bool:
    """Whether a value is one that programs store where they mean none."""
    if field == "bpm" and (tempo := tempo_in(value)) is not None:
        return not tempo
    return bool(_PLACEHOLDER.fullmatch(value.strip(FILLERS)))


def tempo_in(text: str) -> float | None:
    match = re.match(r"\s*([0-9]{1,5}([.,][0-9]*)?)", text)
    return float(match[1].replace(",", ".")) if match else None


def parts(field: str, values: Iterable[str]) -> set[str]:
    """Values in a form that survives other programs, which join lists, pad numbers and respell keys."""
    if field == "bpm":
        return {str(tempo_in(value) or value) for value in values}
    if field == "key":
        return {_SHARPS.get(value[:2], value[:2]) + value[2:] for value in values}
    return {part.strip() for value in values for part in re.split("[;/,]", value)} - {""}


def holds(fields: Fields, field: str, values: list[str]) -> bool:
    return parts(field, fields.get(field, [])) == parts(field, values)
