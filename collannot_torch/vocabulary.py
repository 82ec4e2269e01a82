"""The words that a tagger may use, in categories with label counts (Duan et al. 2008, Table 1)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any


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
    def labels(self) -> tuple[tuple[str, str], ...]:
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

    def to_dict(self) -> dict[str, Any]:
        categories = {c.name: {"labels": list(c.labels), "count": [c.fewest, c.most]} for c in self.categories}
        return {"categories": categories, "inferred": self.inferred}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Vocabulary":
        categories = (Category(name, tuple(c["labels"]), *c["count"]) for name, c in stored["categories"].items())
        return cls(tuple(categories), stored["inferred"])
