"""What is said about one song: the same in Python as on a line of `--format jsonl`."""

from typing import TypedDict


class Annotation(TypedDict, total=False):
    """Has `path` or `id`, and then either `error` or `labels` and `scores` with whatever facts the features give."""

    path: str
    id: str
    error: str
    labels: dict[str, list[str]]
    """Each category's chosen labels, the most probable first."""
    scores: dict[str, dict[str, float]]
    """Every label's probability, by category."""
    duration: float
    bpm: float
    beats: list[float]
    key: str
    start: float
    """With `end`, in a timeline: the seconds of the song that this annotation describes."""
    end: float
