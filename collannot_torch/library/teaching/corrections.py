"""The owner's corrections, in a file of their own that outlives the index."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from collannot_torch.errors import CollannotError
from collannot_torch.labels.spelling import folded, spelling_key, split_labels
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.index import Index
from collannot_torch.library.search.keys import parse_key
from collannot_torch.library.search.query import NUMBER_FIELDS, READY_MADE, TEXT_FIELDS

Correction = tuple[str, ...] | float | str
"""A category's labels, a BPM, a value or a key. The empty tuple says that the song has none."""

Fields = Mapping[str, Sequence[str] | float | str | None]
"""Corrections as the owner gives them. None and the empty text take one back."""

NONE = "-"
BPM_LIMITS = (20, 999)
LONGEST_WORD = 200
MOST_LOOKED_UP = 999


class Corrections:
    """A log with one line of JSON for each act of correcting. It knows songs by their audio, and so follows them."""

    def __init__(self, index: Path) -> None:
        self.path = index.with_name(f"corrections-for-{index.stem}.jsonl")
        self._size = 0
        self._fields: dict[str, dict[bytes, Correction]] = {}

    @property
    def revision(self) -> int:
        """A number that changes with every correction, also by another process."""
        return self.path.stat().st_size if self.path.exists() else 0

    def by_field(self) -> dict[str, dict[bytes, Correction]]:
        """Return the corrections in force: for each field, the value of each song's identity."""
        if (size := self.revision) != self._size:
            self._size, self._fields = -1, {}
            for number, line in enumerate(self.path.read_bytes().splitlines() if size else (), 1):
                try:
                    # A kill or a power cut can spoil a line, which was then never confirmed.
                    with suppress(json.JSONDecodeError, UnicodeDecodeError):
                        self._replay(**json.loads(line))
                except (TypeError, ValueError, AttributeError) as error:
                    raise CollannotError(f"line {number} of {self.path} is no correction; mend or delete it") from error
            self._size = size
        return {field: songs for field, songs in self._fields.items() if songs}

    def by_song(self, index: Index) -> dict[str, dict[int, Correction]]:
        """Return the corrections of the songs that an index has, by their numbers in it."""
        fields = self.by_field()
        corrected = set().union(*fields.values())
        if len(corrected) < MOST_LOOKED_UP:
            statement = f"SELECT identity, id FROM songs WHERE identity IN ({','.join('?' * len(corrected))})"
            numbers = dict(index.database.rows(statement, *corrected))
        else:
            numbers = dict(index.database.rows("SELECT identity, id FROM songs"))
        return {
            field: {numbers[identity]: value for identity, value in songs.items() if identity in numbers}
            for field, songs in fields.items()
        }

    def add(self, identities: Iterable[bytes], fields: Mapping[str, Correction | None]) -> None:
        """Set the fields of songs, or take back those that are None. The log is on the disk when this returns."""
        line = json.dumps({"fields": fields, "songs": [identity.hex() for identity in identities]})
        # Each line is appended in one write, so that those of two processes do not mix.
        with self.path.open("ab", buffering=0) as file:
            if file.write(entry := f"\n{line}".encode()) != len(entry):
                raise CollannotError(f"cannot keep the correction: the disk of {self.path} is full")
            os.fsync(file.fileno())

    def _replay(self, fields: dict[str, list[str] | float | str | None], songs: list[str]) -> None:
        identities = list(map(bytes.fromhex, songs))
        for field, value in fields.items():
            values = self._fields.setdefault(field, {})
            if value is None:
                for identity in identities:
                    values.pop(identity, None)
            else:
                values.update(dict.fromkeys(identities, tuple(value) if isinstance(value, list) else value))


def read_fields(fields: Fields, vocabulary: Vocabulary) -> dict[str, Correction | None]:
    """Return corrections in the vocabulary's spelling where it has one, or raise an error that names the fault."""
    if not fields:
        raise CollannotError("name at least one field to correct, such as genre, bpm or key")
    checked: dict[str, Correction | None] = {}
    for written, value in fields.items():
        field = _field_name(written, vocabulary)
        text = value if value is None else ";".join(value) or NONE if isinstance(value, list | tuple) else str(value)
        checked[field] = _value(field, text.strip(), vocabulary) if text and text.strip() else None
    return checked


def _field_name(written: str, vocabulary: Vocabulary) -> str:
    name = folded(written)
    if name in ("bpm", "key"):
        return name
    if (place := vocabulary.find_value(name)) is not None:
        return vocabulary.value_names[place]
    if (number := vocabulary.find_category(name)) is not None and not name.startswith(READY_MADE):
        category = vocabulary.categories[number]
        if category.follows:
            raise CollannotError(f"{category.name} follows from the {category.follows}, so correct that")
        return category.name
    if name.replace("_", "") in (*TEXT_FIELDS, *NUMBER_FIELDS, "is") or name.startswith(READY_MADE):
        raise CollannotError(f"{written} cannot be corrected here; labels, values, the BPM and the key can")
    known = ["bpm", "key", "genre", "mood", *(c.name for c in vocabulary.categories), *vocabulary.value_names]
    if name not in known and (close := get_close_matches(name, known, n=1, cutoff=0.8)):
        raise CollannotError(f"there is no field {written!r}; did you mean {close[0]}?")
    if not name.isidentifier() or len(name) > LONGEST_WORD:
        raise CollannotError(f"{written!r} cannot name a category: use letters, digits and underscores")
    return name


def _value(field: str, text: str, vocabulary: Vocabulary) -> Correction:
    limits = {"bpm": BPM_LIMITS} | {value.name: (value.low, value.high) for value in vocabulary.values}
    if text == NONE and field not in vocabulary.value_names:
        return ()
    if field == "key":
        if (key := parse_key(text)) is None:
            raise CollannotError(f"{text!r} is no key; keys are written like Am, F#, 'Bb minor' or 8A")
        return key
    if field in limits:
        (low, high), number = limits[field], math.nan
        with suppress(ValueError):
            number = float(text.replace(",", "."))
        if not low <= number <= high:
            raise CollannotError(f"{field} must be a number from {low:g} to {high:g}, and not {text!r}")
        return number
    spellings = {spelling_key(label): label for category, label in vocabulary.labels if category == field}
    words = [spellings.setdefault(spelling_key(word), word) for word in split_labels(text)]
    if any(len(word) > LONGEST_WORD or not word.isprintable() for word in words):
        raise CollannotError(f"a label must be printable text of at most {LONGEST_WORD} characters")
    return tuple(dict.fromkeys(words))
