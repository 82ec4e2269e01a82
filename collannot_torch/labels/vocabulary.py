"""The words that a tagger may use, in categories with label counts (Duan et al. 2008, Table 1)."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

Label = tuple[str, str]
"""A category's name and one of its labels."""

TAGS = "tags"
"""The category of labels that come without one."""


def folded(text: str) -> str:
    """What spellings of one name have in common: neither letter case, nor spacing, nor Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@dataclass(frozen=True)
class Category:
    """A song takes between `fewest` and `most` of these labels."""

    name: str
    labels: tuple[str, ...]
    fewest: int
    most: int


@dataclass(frozen=True)
class Vocabulary:
    """Every tensor with a label axis lists the categories' labels one after another, in this order."""

    categories: tuple[Category, ...]
    inferred: bool = False
    """The counts were read off a table: they bind what is decoded, and never reject a row."""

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
    def spans(self) -> tuple[slice, ...]:
        """Each category's part of the label axis."""
        ends = accumulate(len(category.labels) for category in self.categories)
        return tuple(slice(end - len(c.labels), end) for c, end in zip(self.categories, ends, strict=True))

    def find(self, category: str, label: str) -> int | None:
        """A label's place on the label axis, in any spelling.

        Unless `TAGS` is a category here, one of them may be in any: `rock` if only one has it, or else `genre.rock`.
        """
        return self._places.get((folded(category), folded(label)))

    def find_category(self, name: str) -> int | None:
        """A category's place in `categories`, in any spelling."""
        return next((place for place, c in enumerate(self.categories) if folded(c.name) == folded(name)), None)

    @cached_property
    def _places(self) -> dict[Label, int]:
        exact = {(folded(category), folded(label)): place for place, (category, label) in enumerate(self.labels)}
        if self.find_category(TAGS) is not None:
            return exact
        uses = Counter(label for _, label in exact)
        bare = {(TAGS, label): place for (_, label), place in exact.items() if uses[label] == 1}
        return bare | {(TAGS, folded(name)): place for place, name in enumerate(self.names)} | exact

    def to_dict(self) -> dict[str, Any]:
        categories = {c.name: {"labels": list(c.labels), "count": [c.fewest, c.most]} for c in self.categories}
        return {"categories": categories, "inferred": self.inferred}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Vocabulary":
        categories = (Category(name, tuple(c["labels"]), *c["count"]) for name, c in stored["categories"].items())
        return cls(tuple(categories), stored["inferred"])
