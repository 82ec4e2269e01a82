"""The whole library in columns, with the owner's answers in place of the model's, for searches to work on."""

import json
import os
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.labels.spelling import merge_spellings, spelling_key
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.database import span_below
from collannot_torch.library.index import FLOAT, TAGS, Index, Model
from collannot_torch.library.match import Address, Match
from collannot_torch.library.search.keys import camelot
from collannot_torch.library.search.query import NAMES, Parser, fold
from collannot_torch.library.teaching.answers import TAGGED_FIELDS, Answer, answered, tagged_answer, with_consequences
from collannot_torch.library.teaching.corrections import Corrections

ALMOST_SURE = 1 - 1e-6
"""A model's probabilities stay this far from certain, so that the owner's answers outrank them."""

_CREDITS = ("title", "artist", "album", "album_artist")
_FILE_COLUMNS = ("id", "song", "track", *TAGS)

# SQLite joins each column into one value, in a third of the time that it takes to hand over 100,000 rows.
# No resolved path holds two slashes in a row.
_FILES = f"""SELECT (SELECT json_group_array(song) FROM results WHERE model = ?),
    CAST(group_concat(path, '//') AS BLOB),
    {", ".join(f"json_group_array({name})" for name in _FILE_COLUMNS)} FROM files WHERE NOT missing"""


class Collection:
    """One row for each file, or track of a file, that a model has tagged, in the order of their paths.

    Its rows and their tags are those of one moment. A column is decoded, or read, when it is first used.
    """

    def __init__(self, index: Index, model: Model, corrections: Corrections) -> None:
        self.index, self.model = index, model
        self._log = corrections
        self.revision = index.database.revision, corrections.revision
        """Differs from that of any collection that is made after a change, by this process or another."""
        [(tagged, paths, *columns)] = index.database.execute(_FILES, model.id)
        self._stored = dict(zip(_FILE_COLUMNS, columns, strict=True))
        songs, paths = _integers(self._stored["song"]), os.fsdecode(paths or b"").split("//")
        files = np.argsort(_integers(self._stored["track"]), kind="stable")
        self._files = sorted(files[np.isin(songs, _integers(tagged))[files]].tolist(), key=paths.__getitem__)
        self.paths: list[str] = list(map(paths.__getitem__, self._files))
        self.song_ids: np.ndarray = songs[self._files]
        """The number of each row's audio, which exact copies share."""
        self._columns: dict[str, list[Any]] = {}
        self._corrections = corrections.by_song(index)
        self._folded: dict[str, list[str]] = {}
        self._numbers: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def is_current(self) -> bool:
        return self.revision == (self.index.database.revision, self._log.revision)

    def column(self, name: str) -> list[Any]:
        """Return one of the files' own tags, or their `track` numbers. A song that lacks it has None."""
        if name not in self._columns:
            self._columns[name] = list(map(json.loads(self._stored[name]).__getitem__, self._files))
        return self._columns[name]

    @cached_property
    def ids(self) -> np.ndarray:
        """Each row's number in the index, which stays the same when the file moves."""
        return _integers(self._stored["id"])[self._files]

    @cached_property
    def scores(self) -> np.ndarray:
        """`(rows, the model's labels)`, the model's own probabilities. `label` has the owner's answers too."""
        return self._records["scores"]

    @cached_property
    def chosen(self) -> np.ndarray:
        """`(rows, the model's labels)`, true for the labels that the model chose."""
        return np.unpackbits(self._records["chosen"], axis=1, count=len(self.model.vocabulary)).view(bool)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The model's vocabulary, with the owner's other words and categories after its own."""
        known = self.model.vocabulary
        categories = {category.name: category for category in known.categories}
        for field in sorted(self.answers.keys() - {"bpm", "key", *known.value_names}):
            category = categories.get(field, Category(field, (), 0, 1))
            taken = set(map(spelling_key, category.labels))
            words = {word for word in self.spellings(field).values() if spelling_key(word) not in taken}
            if labels := (*category.labels, *sorted(words)):
                categories[field] = replace(category, labels=labels)
        return replace(known, categories=tuple(categories.values()))

    @cached_property
    def parser(self) -> Parser:
        return Parser(self.vocabulary, self.model.vocabulary)

    def label(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """Return which songs have a label of `vocabulary`, and each song's probability of it."""
        category, word = self.vocabulary.labels[place]
        holds, probability = np.zeros(len(self), bool), np.zeros(len(self))
        if (own := self._model_places.get((category, word))) is not None:
            holds = self.chosen[:, own]
            probability = self.scores[:, own].astype(float).clip(1 - ALMOST_SURE, ALMOST_SURE)
        if category not in self._verdicts:
            return holds, probability
        saying, is_open = self._verdicts[category]
        said = np.zeros(len(self.answers[category][1]), bool)
        said[saying.get(spelling_key(word), [])] = True
        said = said[self.answers[category][0]]
        return said | (holds & is_open), np.where(said, 1.0, probability * is_open)

    def numbers(self, field: str) -> np.ndarray:
        """Return the `bpm`, `year`, `duration` or one of the values. A song that lacks it has NaN."""
        if field not in self._numbers:
            names = self.model.vocabulary.value_names
            if field in names:
                numbers = self._records["targets"][:, names.index(field)].astype(float)
            elif field == "year":
                numbers = np.array(self.column(field), float)
            else:  # SQLite prints whole numbers much faster than fractions.
                numbers = self._results(f"CAST({field} * 1000 AS INTEGER)", float) / 1000
            if field in self.answers:
                codes, answers = self.answers[field]
                said = np.array([answer.value if answer and answer.value != () else None for answer in answers], float)
                numbers = np.where(codes > 0, said[codes], numbers)
            self._numbers[field] = numbers
        return self._numbers[field]

    @cached_property
    def keys(self) -> list[Any]:
        """Each song's key, such as `A minor`, or None."""
        codes, answers = self.answers.get("key", (np.zeros(len(self), int), [None]))
        said = np.array([answer and (answer.value or None) for answer in answers], object)
        return np.where(codes > 0, said[codes], self._results("key", object)).tolist()

    def folded(self, field: str) -> list[str]:
        """Return a text field as queries compare it. `NAMES` has all of them, without the folder that songs share."""
        if field not in self._folded:
            texts = self.paths if field in ("path", NAMES) else [text or "" for text in self.column(field)]
            if field == NAMES and texts:
                shared = len(next((str(f) for f in Path(texts[0]).parents if Path(texts[-1]).is_relative_to(f)), ""))
                rows = zip(texts, *map(self.column, _CREDITS), strict=True)
                texts = [f"{path[shared:]}\n{a or ''}\n{b or ''}\n{c or ''}\n{d or ''}" for path, a, b, c, d in rows]
            self._folded[field] = list(map(fold, texts))
        return self._folded[field]

    @cached_property
    def corrected(self) -> np.ndarray:
        """True for the songs that have a correction."""
        return np.isin(self.song_ids, [song for songs in self._corrections.values() for song in songs])

    @cached_property
    def answers(self) -> dict[str, tuple[np.ndarray, list[Answer | None]]]:
        """For each field of which the owner has spoken, each row's place in a list of answers that starts with None."""
        vocabulary, fields = self.model.vocabulary, {}
        for field in dict.fromkeys((*TAGGED_FIELDS, *self._corrections)):
            codes, answers = np.zeros(len(self), int), cast(list[Answer | None], [None])
            if field in TAGGED_FIELDS:
                tags = self.column(field)
                found = {tag: answer for tag in set(tags) if (answer := tagged_answer(field, tag, vocabulary))}
                places = dict.fromkeys(tags, 0) | {tag: place for place, tag in enumerate(found, 1)}
                codes = np.fromiter(map(places.__getitem__, tags), int, len(self))
                answers += found.values()
            if corrected := self._corrections.get(field):
                places = {value: place for place, value in enumerate(set(corrected.values()), len(answers))}
                rows = np.isin(self.song_ids, list(corrected))
                codes[rows] = [places[corrected[song]] for song in self.song_ids[rows].tolist()]
                answers += (Answer(value, "correction") for value in places)
            if codes.any():
                fields[field] = codes, answers
        for field, (codes, answers) in list(fields.items()):
            following = [with_consequences({field: answer} if answer else {}, vocabulary) for answer in answers]
            for category in set().union(*following) - {field}:
                fields[category] = codes, [consequences.get(category) for consequences in following]
        return fields

    def spellings(self, category: str) -> dict[str, str]:
        """Map each of the owner's words in a category to the spelling of it that most of their songs have."""
        codes, answers = self.answers[category]
        uses: Counter[str] = Counter()
        for answer, count in zip(answers, np.bincount(codes, minlength=len(answers)).tolist(), strict=True):
            uses.update(dict.fromkeys(answer.words if answer and count else (), count))
        return merge_spellings(uses)

    def address(self, row: int) -> Address:
        """Return a row's `file_id` and `path`, and its `track` if the file has several."""
        address = Address(file_id=int(self.ids[row]), path=self.paths[row])
        return address | Address(track=track) if (track := self.column("track")[row]) else address

    def match(self, row: int) -> Match:
        """Return all that is known of a row."""
        song, vocabulary = int(self.song_ids[row]), self.model.vocabulary
        columns = ("start", "end", *TAGS)
        stored = self.index.database.execute(f"SELECT {', '.join(columns)} FROM files WHERE id = ?", int(self.ids[row]))
        names = dict(zip(columns, stored[0] if stored else (), strict=False))
        tagged = {field: tagged_answer(field, names.pop(field, None), vocabulary) for field in TAGGED_FIELDS}
        said = {field: answer for field, answer in tagged.items() if answer}
        said |= {field: Answer(own[song], "correction") for field, own in self._corrections.items() if song in own}
        annotation = answered(self.index.annotation(self.model, song), said, vocabulary)
        if names.get("start") is not None:
            names["end"] = names["end"] or names["start"] + annotation.get("duration", 0)
        names["camelot"] = camelot(annotation["key"]) if "key" in annotation else None
        given = {name: value for name, value in names.items() if value is not None}
        return cast(Match, {**self.address(row), **annotation, **given})

    def rows_of_file(self, path: str) -> list[int]:
        """Return the row of a file, or those of its tracks."""
        return list(range(*(find(self.paths, os.path.realpath(path)) for find in (bisect_left, bisect_right))))

    def rows_below(self, places: Iterable[str]) -> np.ndarray:
        """Return the rows of some files, and of all files in some folders."""
        rows: set[int] = set()
        for place in places:
            ends = (bisect_left(self.paths, os.fsdecode(end)) for end in span_below(Path(place).resolve()))
            rows.update(range(*ends), self.rows_of_file(place))
        return np.array(sorted(rows), int)

    def is_on_disk(self, row: int) -> bool:
        return Path(self.paths[row]).is_file()

    @cached_property
    def _model_places(self) -> dict[tuple[str, str], int]:
        return {label: place for place, label in enumerate(self.model.vocabulary.labels)}

    @cached_property
    def _verdicts(self) -> dict[str, tuple[dict[str, list[int]], np.ndarray]]:
        """For each category, the answers that have each word, and the rows for which the model still speaks."""
        vocabulary, verdicts = self.model.vocabulary, {}
        for category in self.answers.keys() - {"bpm", "key", *vocabulary.value_names}:
            codes, answers = self.answers[category]
            saying: dict[str, list[int]] = {}
            for code, answer in enumerate(answers):
                for word in (*answer.words, *answer.meant(category, vocabulary)) if answer else ():
                    saying.setdefault(spelling_key(word), []).append(code)
            is_open = np.array([not (answer and answer.closes(category, vocabulary)) for answer in answers])
            verdicts[category] = saying, is_open[codes]
        return verdicts

    @cached_property
    def _records(self) -> np.ndarray:
        """A record for each row, with the model's `scores`, its values as `targets`, and the bits of `chosen`."""
        labels, values = len(self.model.vocabulary), len(self.model.vocabulary.values)
        fields = [("scores", FLOAT, (labels,)), ("targets", FLOAT, (values,)), ("chosen", "u1", (-(-labels // 8),))]
        statement = (
            "SELECT CAST(scores || targets || chosen || printf('%12d', song) AS BLOB) FROM results WHERE model = ?"
        )
        stored = b"".join(map(itemgetter(0), self.index.database.rows(statement, self.model.id)))
        records = np.frombuffer(stored, [*fields, ("song", "S12")])
        return self._by_row(records["song"].astype(int), records)

    def _results(self, expression: str, kind: type) -> np.ndarray:
        statement = f"SELECT json_group_array(song), json_group_array({expression}) FROM results WHERE model = ?"
        [(songs, values)] = self.index.database.execute(statement, self.model.id)
        return self._by_row(_integers(songs), np.array(json.loads(values), kind))

    def _by_row(self, songs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return each row's song's value. Results are read when they are first needed, so some may have gone."""
        places = np.full(max(songs.max(initial=0), self.song_ids.max(initial=0)) + 1, -1)
        places[songs] = np.arange(len(songs))
        if (places := places[self.song_ids]).min(initial=0) < 0:
            raise CollannotError("the library's model was replaced during the search; try again")
        return values.take(places)


def _integers(array: str) -> np.ndarray:
    """Read a JSON array of whole numbers."""
    return np.fromstring(array[1:-1], int, sep=",")
