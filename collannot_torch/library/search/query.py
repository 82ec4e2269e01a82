"""The query language: from text such as `jazz -fast bpm:120..128 or artist:davis` to a tree of conditions."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from collannot_torch.errors import CollannotError
from collannot_torch.labels.spelling import some, spelling_key
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.search.keys import compatible_keys, parse_key

READY_MADE = "ready_made_"
"""What `learn` puts before the name of a ready-made category when the owner has one of the same name."""

NAMES = "names"
"""The field of a word without one: a song's title, artists and album, and the end of its path."""

TEXT_FIELDS = {name: name for name in ("artist", "album", "title", "path")} | {"albumartist": "album_artist"}
NUMBER_FIELDS = {"bpm": "bpm", "year": "year", "duration": "duration", "length": "duration"}
MOST_CHARACTERS, MOST_NESTING, LONGEST_NAME = 2000, 20, 4

_NEGATIONS = ("no", "not", "without")
_ABSENCES = ("no", "none", "instrumental")
"""Labels that say that their category is absent, so that `vocal` does not find instrumentals."""

_TOKEN = re.compile(
    r"""\)|(?P<signs>[-^]*)(?:(?P<group>\()|(?:(?P<field>[^\s:()"']+):(?P<whole>=?))?
    (?:"(?P<double>[^"]*)"?|'(?P<single>.*?)(?:'(?!\w)|$)|(?P<bare>[^\s()]*))(?P<tilde>~?))""",
    re.VERBOSE,
)
_NUMBER = r"-?(?:\d+(?::\d\d){0,2}(?:\.\d+)?|\.\d+)"
_RANGE = re.compile(rf"({_NUMBER})?(?:\.\.|(?<=\d)-)({_NUMBER})?|([<>]=?)?({_NUMBER})")
_BARE_KEY = re.compile(r"([a-g]([#b]| sharp| flat)? (major|minor)|[a-g][#b]m|\d\d?[ab])~?")
_BARE_RANGE = re.compile(r"(\d+(?:-|\.\.)\d+)(?: ?bpm)?|(\d+) ?bpm")
_ACCENTS = re.compile("[\u0300-\u036f]")
_SIGNS = {"’": "'", "‘": "'", "“": '"', "”": '"', "–": "-", "—": "-", "♯": "#", "♭": "b"}


@dataclass(frozen=True)
class Labels:
    """The song has one of the labels at these places of the vocabulary."""

    places: tuple[int, ...]


@dataclass(frozen=True)
class Text:
    """A field holds some folded text, or is `whole` that text."""

    field: str
    text: str
    whole: bool = False


@dataclass(frozen=True)
class Range:
    """A number lies between two inclusive bounds."""

    field: str
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Keys:
    """The song is in one of these keys, where None stands for having no key."""

    keys: frozenset[str | None]


@dataclass(frozen=True)
class Corrected:
    """The owner has corrected something of the song."""


@dataclass(frozen=True)
class Not:
    part: "Query"


@dataclass(frozen=True)
class All:
    parts: tuple["Query", ...]


@dataclass(frozen=True)
class Either:
    parts: tuple["Query", ...]


Query = Labels | Text | Range | Keys | Corrected | Not | All | Either


def fold(text: str) -> str:
    """Return the text in lower case, without accents, and with the keyboard's quotes, dashes and accidentals."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).lower()
    for sign, typed in _SIGNS.items():
        plain = plain.replace(sign, typed)
    return plain


class _Token(NamedTuple):
    text: str
    negated: bool = False
    field: str = ""
    whole: bool = False
    quoted: bool = False

    def is_operator(self, *names: str) -> bool:
        return self.text in names and not (self.quoted or self.field)

    @property
    def is_word(self) -> bool:
        return not (self.quoted or self.field or self.is_operator("(", ")", "or", ","))


class Parser:
    """Reads queries in the words of one vocabulary. docs/searching.md has the grammar."""

    def __init__(self, vocabulary: Vocabulary, heard: Vocabulary) -> None:
        """`heard` has the labels that the model gives. Any other is a word that only the owner has given to songs."""
        self.vocabulary = vocabulary
        self.wholes: dict[str, list[int]] = {}
        """The places of the labels that each label, synonym and `category.label` names, by its spelling key."""
        self.parts: dict[str, list[int]] = {}
        """The same for each word of a label."""
        names = [(self.wholes, word, vocabulary.place(name)) for word, name in vocabulary.synonyms]
        for place, (_, label) in enumerate(vocabulary.labels):
            words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label))
            names += [(self.wholes, label, place), *((self.parts, word, place) for word in words)]
        for table, name, place in names:
            for spelling in (name, f"{vocabulary.labels[place][0]}.{name}"):
                table.setdefault(spelling_key(fold(spelling)), []).append(place)
        # Where the model has learnt a word of the owner's, the ready-made label of that name no longer speaks.
        learnt = set(heard.labels)
        for places in (*self.wholes.values(), *self.parts.values()):
            labels = {place: vocabulary.labels[place] for place in places}
            replaced = {READY_MADE + label[0] for label in labels.values() if label in learnt}
            places[:] = (place for place, (category, _) in labels.items() if category not in replaced)

    def parse(self, query: str | Iterable[str]) -> Query:
        """Return the conditions of a text, or of a command's arguments, from which the shell has taken the quotes."""
        text = query if isinstance(query, str) else " ".join(map(self._requoted, query))
        if len(text) > MOST_CHARACTERS:
            raise CollannotError(f"a query can have at most {MOST_CHARACTERS:,} characters")
        return self._alternatives(list(_tokens(fold(text))), depth=0)

    def suggestion(self, word: str) -> str | None:
        """Return a question that offers the labels and synonyms that are spelt nearly like a word, if any are."""
        names = [*(label for _, label in self.vocabulary.labels), *(name for name, _ in self.vocabulary.synonyms)]
        close = get_close_matches(word, dict.fromkeys(map(fold, names)), n=3, cutoff=0.75)
        return f"did you mean {' or '.join(close)}?" if close else None

    def _requoted(self, argument: str) -> str:
        """An argument with spaces is one phrase, unless it reads as a query of its own."""
        tokens = list(_tokens(fold(argument)))
        if len(tokens) < 2 or '"' in argument:
            return argument
        first = tokens[0]
        if any(self._is_field(token.field) or token.negated or token.is_operator("or") for token in tokens[1:]):
            return argument
        if self._is_field(first.field):
            is_text = first.field.replace("_", "") in TEXT_FIELDS
            name, value = re.split(r"(?<=:)(?!=)|(?<=:=)", argument, maxsplit=1)
            is_name = parse_key(value.rstrip("~")) or spelling_key(fold(value)) in self.wholes
            return f'{name}"{value}"' if is_text or is_name else argument
        if first.field or any(words_of(self.parse(argument))):
            return re.sub(r"^([-^]?)(.*)", r'\1"\2"', argument, flags=re.DOTALL)
        return argument

    def _alternatives(self, tokens: list[_Token], depth: int) -> Query:
        """Consume tokens up to the end of the current group."""
        if depth > MOST_NESTING:
            raise CollannotError(f"a query can have at most {MOST_NESTING} levels of parentheses")
        groups: list[list[tuple[Query, bool, str]]] = [[]]
        while tokens:
            token = tokens[0]
            if token.is_word:
                groups[-1].append(self._words(tokens))
                continue
            del tokens[0]
            if token.is_operator(")"):
                if depth:
                    break
            elif token.is_operator("or", ","):
                groups.append([])
            else:
                term = self._alternatives(tokens, depth + 1) if token.is_operator("(") else self._quoted_or_field(token)
                groups[-1].append((term, token.negated, ""))
        alternatives = tuple(_side_by_side(group) for group in groups if group) or (All(()),)
        return alternatives[0] if len(alternatives) == 1 else Either(alternatives)

    def _words(self, tokens: list[_Token]) -> tuple[Query, bool, str]:
        """Consume the next term of bare words. Return it, whether it is turned round, and the words."""
        first = tokens[0]
        term, length = self._longest_name(tokens)
        if first.text in _NEGATIONS and length < 2 and tokens[1:] and not tokens[1].negated:
            denied, rest = self._longest_name(tokens[1:])
            if denied:
                del tokens[: rest + 1]
                return denied, not first.negated, ""
        words = " ".join(tokens.pop(0).text for _ in range(length or 1))
        return term or Text(NAMES, words), first.negated, words

    def _longest_name(self, tokens: list[_Token]) -> tuple[Query | None, int]:
        for length in range(min(len(tokens), LONGEST_NAME), 0, -1):
            run = tokens[:length]
            is_plain = all(token.is_word for token in run) and not any(token.negated for token in run[1:])
            if is_plain and (term := self._named(" ".join(token.text for token in run))):
                return term, length
        return None, 0

    def _named(self, words: str) -> Query | None:
        """Return the labels, key or range that some words name."""
        if whole := self.wholes.get(spelling_key(words)):
            return Labels(tuple(whole))
        for name in (words, words.removesuffix("s")):
            if (number := self.vocabulary.find_category(name)) is not None:
                places = tuple(self._places(number))
                return Labels(tuple(at for at in places if fold(self.vocabulary.labels[at][1]) not in _ABSENCES))
        if _BARE_KEY.fullmatch(words) and parse_key(words.removesuffix("~")):
            return _keys(words)
        if numbers := _BARE_RANGE.fullmatch(words):
            bounds = _range("bpm", numbers[1] or numbers[2])
            return Range("year", bounds.low, bounds.high) if bounds.low >= 1000 else bounds
        places = tuple(self.parts.get(spelling_key(words), ()))
        return Labels(places) if places else None

    def _quoted_or_field(self, token: _Token) -> Query:
        field, value = token.field.replace("_", ""), token.text
        if not field:
            return self._named(value) or Text(NAMES, value)
        if field in TEXT_FIELDS:
            return Text(TEXT_FIELDS[field], value, token.whole or not value)
        if field == "key":
            return _keys(value) if value else Keys(frozenset({None}))
        if field == "is" and value == "corrected":
            return Corrected()
        if name := NUMBER_FIELDS.get(field) or self._value_named(field):
            return _range(name, value) if value else Not(Range(name))
        if (number := self.vocabulary.find_category(field)) is None:
            return Text(NAMES, f"{token.field}:{value}")
        own, category = self._places(number), self.vocabulary.categories[number]
        if not value:
            return Not(Labels(tuple(own)))
        name, speaking = spelling_key(f"{field}.{value}"), self.wholes.get(spelling_key(value), ())
        meant = [at for at in self.wholes.get(spelling_key(f"{READY_MADE}{field}.{value}"), ()) if at in speaking]
        meant += self.wholes.get(name, ())
        # Players know no styles, so people look for one among the genres.
        meant += self.wholes.get(spelling_key(f"style.{value}"), ()) if field == "genre" else ()
        if places := meant or self.parts.get(name):
            return Labels(tuple(places))
        hint = self.suggestion(value) or f"it has {some(category.labels)}"
        raise CollannotError(f"{category.name} has no label called {value!r}; {hint}")

    def _is_field(self, name: str) -> bool:
        fixed = name.replace("_", "") in (*TEXT_FIELDS, *NUMBER_FIELDS, "key", "is")
        return bool(name) and (
            fixed or bool(self._value_named(name)) or self.vocabulary.find_category(name) is not None
        )

    def _value_named(self, name: str) -> str | None:
        place = self.vocabulary.find_value(name)
        return None if place is None else self.vocabulary.value_names[place]

    def _places(self, category: int) -> range:
        return range(len(self.vocabulary))[self.vocabulary.spans[category]]


def words_of(query: Query) -> Iterator[Text]:
    """Yield the conditions that look for text in all of a song's names, since they named nothing else."""
    match query:
        case Text(field) if field == NAMES:
            yield query
        case Not(part):
            yield from words_of(part)
        case All(parts) | Either(parts) if not isinstance(query, _LabelOrText):
            for part in parts:
                yield from words_of(part)


class _LabelOrText(Either):
    """A word that names a label, and stands beside one that does not, as in `daft punk`."""


def _side_by_side(terms: list[tuple[Query, bool, str]]) -> Query:
    beside_text = any(isinstance(term, Text) and words and not negated for term, negated, words in terms)
    parts: list[Query] = []
    for term, negated, words in terms:
        if beside_text and words and not negated and not isinstance(term, Text):
            term = _LabelOrText((term, Text(NAMES, words)))
        parts.append(Not(term) if negated else term)
    return parts[0] if len(parts) == 1 else All(tuple(parts))


def _tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text):
        negated = len(found["signs"] or "") % 2 == 1
        phrase = found["double"] if found["double"] is not None else found["single"]
        if found[0] == ")" or found["group"]:
            yield _Token(found[0][-1], negated)
        elif (value := (found["bare"] or phrase or "") + found["tilde"]).strip() or found["field"]:
            yield _Token(" ".join(value.split()), negated, found["field"] or "", bool(found["whole"]), bool(phrase))


def _keys(text: str) -> Keys:
    if (key := parse_key(text.removesuffix("~"))) is None:
        raise CollannotError(f"{text!r} is no key; keys are written like Am, F#, 'Bb minor' or 8A")
    return Keys(compatible_keys(key) if text.endswith("~") else frozenset({key}))


def _range(field: str, text: str) -> Range:
    found = _RANGE.fullmatch(text)
    if not found or not any(found.groups()):
        raise CollannotError(f"{field} takes a number or a range such as 1..2, 1.. or <2, and not {text!r}")
    low, high, comparison, single = found.groups()
    if single is None:
        return Range(field, *sorted((_number(low) if low else -math.inf, _number(high) if high else math.inf)))
    number = _number(single)
    if comparison is None:
        margin = 0 if field in NUMBER_FIELDS else 0.05
        return Range(field, number - margin, number + margin)
    if comparison.startswith(">"):
        return Range(field, low=number if "=" in comparison else math.nextafter(number, math.inf))
    return Range(field, high=number if "=" in comparison else math.nextafter(number, -math.inf))


def _number(text: str) -> float:
    """Return a number, or the seconds of a time such as `3:30`."""
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
