"""What is said about one song: the same in Python as on a line of JSON output."""

from typing import TypedDict


class Annotation(TypedDict, total=False):
    """It has a `path` or an `id`, and then either an `error`, or `labels`, `scores` and the facts that apply."""

    path: str
    id: str
    error: str
    labels: dict[str, list[str]]
    """Each category's chosen labels, the most probable first."""
    scores: dict[str, dict[str, float]]
    """Every label's probability, by category."""
    values: dict[str, float]
    """The continuous targets, such as valence."""
    own: dict[str, str]
    """The categories and facts whose answers are the owner's, each with its source: `correction` or `file`."""
    duration: float
    bpm: float
    beats: list[float]
    key: str
    track: int
    """The number of a cue sheet's track within the file."""
    start: float
    """With `end`, the seconds of the file that a timeline's section or a cue sheet's track spans."""
    end: float
