"""What extraction gives for one recording: its sections, and their streams joined into a song."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor, nn

from collannot_torch.audio.recording import Recording
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Song
from collannot_torch.features.summary import pack, unpack

LONG_SONG = 3
"""From this many sections on, the extractor is told that the song is long, and its costliest sets may hear less."""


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
    partial: bool = False
    """Only the settings' `listen_seconds` of it were heard."""

    @cached_property
    def song(self) -> Song:
        """The sections' streams joined, with `beat_times` counted from the start of the file."""
        return _joined(self.sections)

    def to_bytes(self) -> bytes:
        """All but the path."""
        sections = [(start, end, song_to_bytes(song)) for start, end, song in self.sections]
        return msgspec.msgpack.encode((self.duration, sections, self.error, self.partial))

    @classmethod
    def from_bytes(cls, path: str, data: bytes) -> "Extracted":
        duration, sections, error, partial = msgspec.msgpack.decode(data)
        sections = [Section(start, end, song_from_bytes(song)) for start, end, song in sections]
        return cls(path, duration, sections, error, partial)


def song_of(extractor: nn.Module, waveform: Tensor, settings: FeatureSettings) -> Song:
    """The streams of mono `(samples,)` at the settings' rate, cut into sections as a file is. It keeps gradients."""
    rate = settings.sample_rate
    excerpts = list(Recording(waveform.float().numpy(force=True), settings.section_seconds, rate))
    sections = []
    for start, samples in excerpts:
        section = waveform[None, round(start * rate) :][:, : len(samples)]
        streams = extractor(section, torch.tensor([len(samples)], device=waveform.device), len(excerpts) >= LONG_SONG)
        song = {name: values[0, : lengths[0]] for name, (values, lengths) in streams.items()}
        sections.append(Section(start, start + len(samples) / rate, song))
    return _joined(sections)


def song_to_bytes(song: Song) -> bytes:
    return pack({name: values.float().numpy(force=True) for name, values in song.items()})


def song_from_bytes(data: bytes) -> Song:
    return {name: torch.from_numpy(values.copy()) for name, values in unpack(data).items()}


def _joined(sections: Sequence[Section]) -> Song:
    return {
        name: torch.cat([song[name] + start if name == "beat_times" else song[name] for start, _, song in sections])
        for name in sections[0].song
    }
