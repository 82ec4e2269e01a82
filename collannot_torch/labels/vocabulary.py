"""The words that a tagger may use, with their counts (Duan et al. 2008, Table 1) and rules."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import Any, Literal

from collannot_torch.errors import CollannotError
from collannot_torch.labels.spelling import folded, spelling_key, suggestion

Label = tuple[str, str]
"""A category's name and one of its labels."""

Pairs = tuple[tuple[str, str], ...]

TAGS = "tags"
"""The category of labels that come without one."""


@dataclass(frozen=True)
class Category:
    """A song takes between `fewest` and `most` of these labels."""

    name: str
    labels: tuple[str, ...]
    fewest: int
    most: int
    follows: Literal["bpm", "key"] | None = None
    """The fact that settles this category, in place of a model. The labels of a key are major, then minor."""
    bounds: tuple[float, ...] = ()
    """For a category that follows the BPM, the tempo at which each label after the first begins."""


@dataclass(frozen=True)
class Value:
    """A continuous target, such as valence, and the range that its predictions keep to."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class Vocabulary:
    """Every tensor with a label axis lists the categories' labels one after another, in this order.

    Rules and synonyms name a label as `category.label`.
    """

    categories: tuple[Category, ...]
    inferred: bool = False
    """Whether the counts were read off a table. They then bind what is decoded, and never reject a row."""
    values: tuple[Value, ...] = ()
    implies: Pairs = ()
    """A song that has the first label of a pair also has the second."""
    excludes: Pairs = ()
    """No song has both labels of a pair."""
    synonyms: Pairs = ()
    """Pairs of another word and the label that it stands for."""
    prerequisite: str | None = None
    """The label, such as `kind.Music`, without which a song gets no label of another category, value, BPM or key."""

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """`(category, label)` for each place on the label axis."""
        return tuple((category.name, label) for category in self.categories for label in category.labels)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """`category.label` for each place on the label axis."""
        return tuple(f"{category}.{label}" for category, label in self.labels)

    @cached_property
    def value_names(self) -> tuple[str, ...]:
        return tuple(value.name for value in self.values)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Each category's part of the label axis."""
        ends = accumulate(len(category.labels) for category in self.categories)
        return tuple(slice(end - len(c.labels), end) for c, end in zip(self.categories, ends, strict=True))

    def place(self, name: str) -> int:
        """Return the place of a label that is named exactly as in `names`."""
        if name not in self._named:
            raise CollannotError(f"the vocabulary has no label {name!r}{suggestion(name, self.names)}")
        return self._named[name]

    def find(self, category: str, label: str) -> int | None:
        """Return a label's place on the label axis, given any of its spellings or synonyms.

        Unless `TAGS` is a category here, a label of `TAGS` may be in any: `rock` if only one has it, or `genre.rock`.
        """
        number = self.find_category(category)
        if number is None and folded(category) != TAGS:
            return None
        span = slice(0, len(self)) if number is None else self.spans[number]
        places = self._meant(label, span)
        return places[0] if len(places) == 1 else None

    def search(self, word: str) -> tuple[int, ...]:
        """Return the places of all labels that a word, a synonym or `category.label` stands for, in any spelling."""
        return tuple(dict.fromkeys(place for index in self._words[1:] for place in index.get(spelling_key(word), ())))

    def find_category(self, name: str) -> int | None:
        """Return a category's place in `categories`, given any spelling of its name."""
        return self._categories.get(folded(name), self._categories.get(spelling_key(name)))

    def find_value(self, name: str) -> int | None:
        """Return a continuous target's place in `values`, given any spelling of its name."""
        return next((at for at, own in enumerate(self.value_names) if spelling_key(own) == spelling_key(name)), None)

    @cached_property
    def implied(self) -> tuple[frozenset[int], ...]:
        """For each label, the places of the other labels that it implies, directly or through further ones."""
        direct = self._neighbours(self.implies)
        closure = []
        for place in range(len(self)):
            reached, frontier = {place}, {place}
            while frontier := {other for near in frontier for other in direct[near]} - reached:
                reached |= frontier
            closure.append(frozenset(reached - {place}))
        return tuple(closure)

    @cached_property
    def excluded(self) -> tuple[frozenset[int], ...]:
        """For each label, the places of the labels that exclude it, themselves or through what either implies."""
        direct = self._neighbours((*self.excludes, *((second, first) for first, second in self.excludes)))
        implying = [{place} for place in range(len(self))]
        for place, implied in enumerate(self.implied):
            for other in implied:
                implying[other].add(place)
        return tuple(
            frozenset(other for own in (place, *implied) for rival in direct[own] for other in implying[rival])
            for place, implied in enumerate(self.implied)
        )

    @cached_property
    def dependent(self) -> tuple[bool, ...]:
        """For each label, whether it needs the prerequisite: whether it lies outside the prerequisite's category."""
        if self.prerequisite is None:
            return (False,) * len(self)
        own, _ = self.labels[self.place(self.prerequisite)]
        return tuple(category != own for category, _ in self.labels)

    def check_rules(self) -> None:
        """Raise an error if the rules name a label that they cannot govern, or forbid a label altogether."""
        categories = {category.name: category for category in self.categories}
        for first, second in (*self.implies, *self.excludes):
            places = self.place(first), self.place(second)
            if any(categories[self.labels[place][0]].follows for place in places):
                raise CollannotError(f"no rule can join {first} and {second}, as one follows from the BPM or key")
            if self.dependent[places[0]] != self.dependent[places[1]]:
                raise CollannotError(f"no rule can join {first} and {second}, as {self.prerequisite} is decided first")
        for place, implied in enumerate(self.implied):
            if place in self.excluded[place]:
                raise CollannotError(f"{self.names[place]} can never be chosen: its rules contradict each other")
            for name, count in Counter(self.labels[own][0] for own in (place, *implied)).items():
                if implied and count > categories[name].most > 0:
                    cause = f"it needs {count} labels of {name}, which takes at most {categories[name].most}"
                    raise CollannotError(f"{self.names[place]} can never be chosen: {cause}")

    def applies_to(self, labels: Mapping[str, Sequence[str]]) -> bool:
        """Return whether a song with these labels, by category, meets the prerequisite, if there is one."""
        if self.prerequisite is None:
            return True
        category, label = self.labels[self.place(self.prerequisite)]
        return label in labels.get(category, ())

    def following(self, bpm: float | None, key: str | None) -> dict[str, list[str]]:
        """Return the labels of the categories that follow from a BPM and from a key such as `A minor`."""
        labels: dict[str, list[str]] = {}
        for category in self.categories:
            if category.follows == "bpm":
                labels[category.name] = [category.labels[bisect_right(category.bounds, bpm)]] if bpm else []
            elif category.follows == "key":
                labels[category.name] = [category.labels[key.endswith("minor")]] if key else []
        return labels

    def restricted(self, keep: Iterable[bool]) -> "Vocabulary":
        """Return the vocabulary of the labels that a mask selects, with the rules that hold among those."""
        kept = list(keep)
        categories = []
        for category, span in zip(self.categories, self.spans, strict=True):
            labels = tuple(compress(category.labels, kept[span]))
            if labels == category.labels:
                categories.append(category)
            elif labels:
                categories.append(Category(category.name, labels, 0, min(category.most, len(labels))))
        names = set(compress(self.names, kept))

        def among_kept(related: Sequence[frozenset[int]]) -> Pairs:
            pairs = ((place, other) for place, others in enumerate(related) for other in sorted(others))
            return tuple((self.names[a], self.names[b]) for a, b in pairs if kept[a] and kept[b])

        return replace(
            self,
            categories=tuple(categories),
            implies=self.implies if all(kept) else among_kept(self.implied),
            excludes=self.excludes if all(kept) else tuple(p for p in among_kept(self.excluded) if p[0] < p[1]),
            synonyms=tuple((word, name) for word, name in self.synonyms if name in names),
            prerequisite=self.prerequisite if self.prerequisite in names else None,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the form in which model files and the index store it. What is not used is left out."""
        categories = {
            c.name: {"labels": list(c.labels), "count": [c.fewest, c.most]}
            | ({"follows": c.follows, "bounds": list(c.bounds)} if c.follows else {})
            for c in self.categories
        }
        optional = {
            "values": {value.name: [value.low, value.high] for value in self.values},
            **{key: list(map(list, getattr(self, key))) for key in ("implies", "excludes", "synonyms")},
            "prerequisite": self.prerequisite,
        }
        return {"categories": categories, "inferred": self.inferred} | {k: v for k, v in optional.items() if v}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Vocabulary":
        categories = (
            Category(name, tuple(c["labels"]), c["count"][0], c["count"][1], c.get("follows"), (*c.get("bounds", ()),))
            for name, c in stored["categories"].items()
        )
        values = (Value(name, *bounds) for name, bounds in stored.get("values", {}).items())
        pairs = {key: tuple((a, b) for a, b in stored.get(key, ())) for key in ("implies", "excludes", "synonyms")}
        return cls(
            tuple(categories), stored["inferred"], tuple(values), **pairs, prerequisite=stored.get("prerequisite")
        )

    def _meant(self, word: str, span: slice) -> list[int]:
        """Return the labels within a span that match a word: as written, else in any spelling, else as synonyms."""
        for index, key in zip(self._words, (folded(word), spelling_key(word), spelling_key(word)), strict=True):
            if places := [place for place in index.get(key, ()) if span.start <= place < span.stop]:
                return places
        return []

    def _neighbours(self, pairs: Pairs) -> dict[int, set[int]]:
        neighbours = defaultdict(set)
        for first, second in pairs:
            neighbours[self.place(first)].add(self.place(second))
        return neighbours

    @cached_property
    def _words(self) -> tuple[dict[str, list[int]], ...]:
        """The labels' places by their folded text, by their spelling keys, and by their synonyms' spelling keys."""
        written, spelt, synonyms = (defaultdict[str, list[int]](list) for _ in range(3))
        for place, (name, (_, label)) in enumerate(zip(self.names, self.labels, strict=True)):
            for word in (label, name):
                written[folded(word)].append(place)
                spelt[spelling_key(word)].append(place)
        for word, name in self.synonyms:
            place = self.place(name)
            for key in (spelling_key(word), spelling_key(f"{self.labels[place][0]}.{word}")):
                synonyms[key] += [place] * (place not in synonyms[key])
        return written, spelt, synonyms

    @cached_property
    def _named(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _categories(self) -> dict[str, int]:
        return {key(c.name): number for key in (spelling_key, folded) for number, c in enumerate(self.categories)}
