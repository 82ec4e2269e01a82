"""What extraction gives for one file."""

import io
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch

from collannot_torch.extraction.packing import pack, unpack
from collannot_torch.features.streams import Song


class Section(NamedTuple):
    """A stretch of a file in seconds, and its streams. Its `beat_times` count from its own start."""

    start: float
    end: float
    song: Song


@dataclass(frozen=True)
class Extracted:
    path: str
    duration: float = 0.0
    """Seconds, silence included."""
    sections: list[Section] = field(default_factory=list)
    error: str | None = None
    """Why there are no sections. It does not repeat the path."""

    @cached_property
    def song(self) -> Song:
        """The sections' streams joined, with `beat_times` counted from the start of the file."""
        parts = [song | {"beat_times": song["beat_times"] + start} for start, _, song in self.sections]
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def to_bytes(self) -> bytes:
        """All but the path, as a line of JSON followed by the sections' values."""
        layout, values = [], []
        for start, end, song in self.sections:
            shapes, data = pack(song)
            layout.append((start, end, shapes, len(data)))
            values.append(data)
        return b"".join([json.dumps([self.duration, self.error, layout]).encode(), b"\n", *values])

    @classmethod
    def from_bytes(cls, path: str, data: bytes) -> "Extracted":
        stream = io.BytesIO(data)
        duration, error, layout = json.loads(stream.readline())
        sections = [Section(start, end, unpack(shapes, stream.read(size))) for start, end, shapes, size in layout]
        return cls(path, duration, sections, error)
