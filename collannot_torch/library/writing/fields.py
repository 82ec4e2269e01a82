"""What an annotation is sure enough of to write, under names that do not depend on the file's format."""

from urllib.parse import quote

from collannot_torch.labels.annotation import Annotation

SURE = 0.5
"""A label that was chosen only because its category must have one is less likely than this."""

OWN_PREFIX = "COLLANNOT_"
_PLAYERS_FIELDS = {"genre": "genre", "mood": "mood", "emotion": "mood", "affective": "mood"}


def fields_of(annotation: Annotation) -> dict[str, list[str]]:
    """Values for `genre`, `mood`, `bpm`, `key` and a `COLLANNOT_CATEGORY` for each other category."""
    fields: dict[str, list[str]] = {}
    for category, labels in annotation["labels"].items():
        field = _PLAYERS_FIELDS.get(category.lower()) or OWN_PREFIX + quote(category.upper(), safe=" ").replace("~", "")
        if sure := [label for label in labels if annotation["scores"][category][label] >= SURE]:
            fields[field] = list(dict.fromkeys([*fields.get(field, []), *sure]))
    if annotation.get("bpm"):
        fields["bpm"] = [str(round(annotation["bpm"]))]
    if annotation.get("key"):
        fields["key"] = [annotation["key"].replace(" major", "").replace(" minor", "m")]
    return fields


def is_empty(field: str, values: list[str]) -> bool:
    """iTunes and others store a tempo of 0 where they mean none."""
    return all(value.strip() in (("", "0") if field == "bpm" else ("",)) for value in values)
