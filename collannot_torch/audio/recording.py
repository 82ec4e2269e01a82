"""Reading a file whole, or in sections without its silences."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np

from collannot_torch.audio.files import Source, Stretch, open_audio
from collannot_torch.errors import AudioError
from collannot_torch.features.settings import SAMPLE_RATE

SHORTEST = 0.5
"""Seconds of sound that the features need."""

SILENCE = 1e-4
"""-80 dB of full scale, a little above the dither of a 16-bit file."""

FADE = 3e-3
"""Sound begins and ends 50 dB below the nearby peak, which is the same place at any playback level."""

PAUSE = 10
"""A silence of more seconds is left out, and the sound after it starts a new section."""

WORTH_SKIPPING = 4 / 3
"""A song is heard whole unless it is this many times as long as what would be heard of it."""


class Excerpt(NamedTuple):
    """One section of a recording."""

    start: float
    """Seconds from the start of the file."""
    waveform: np.ndarray


def read_waveform(source: Source, seconds: float | None = None, rate: int = SAMPLE_RATE) -> np.ndarray:
    """The audio of a file or a stretch, or its first `seconds`, as mono float32 `(samples,)`. Silence is kept."""
    stretch = Stretch.of(source)
    if seconds is not None:
        stretch = stretch._replace(end=min(stretch.end, stretch.start + seconds))
    return _joined(_decode(stretch, rate))


class Recording:
    """Iterates over the sound of a file, a stretch or mono samples in sections, in memory that does not grow with it.

    Silence at either end and long pauses are left out. The last section before each is 0.5 to 1.5 times
    `section_seconds` long, or as long as there is sound. Of a file that is much longer than `listen_seconds`, only that
    much is decoded, in sections that are spread evenly over it.
    """

    def __init__(
        self,
        source: Source | np.ndarray,
        section_seconds: float,
        rate: int = SAMPLE_RATE,
        listen_seconds: float | None = None,
    ) -> None:
        self.source = source if isinstance(source, np.ndarray) else Stretch.of(source)
        self.section_seconds, self.rate, self.listen_seconds = section_seconds, rate, listen_seconds
        self.duration = 0.0
        """The seconds that were passed so far, silence included."""
        self.partial = False
        """Whether some of the sound was skipped."""
        self._heard = False

    def __iter__(self) -> Iterator[Excerpt]:
        if sample := self._spread_sections():
            yield from sample
            return
        if isinstance(self.source, Stretch):
            sections = self._sections(_decode(self.source, self.rate), self.source.start)
        else:
            sections = self._sections([self.source], 0.0)
        if not (first := next(sections, None)):
            if self._heard or self.duration < SHORTEST:
                raise AudioError(f"too short: it has less than {SHORTEST} s of sound")
            raise AudioError("the audio is silent")
        yield first
        yield from sections

    def _spread_sections(self) -> list[Excerpt]:
        """Empty if the recording is to be heard whole, which it also is if it has gaps or ends sooner than it says."""
        if not self.listen_seconds or not isinstance(self.source, Stretch):
            return []
        from collannot_torch.audio.decoding import AudioReader

        path, start, end = self.source
        count = math.ceil(self.listen_seconds / self.section_seconds)
        size = self.listen_seconds / count
        with suppress(AudioError), open_audio(path) as file:
            reader = AudioReader(file)
            if (duration := min(end, reader.stated_duration()) - start) < WORTH_SKIPPING * self.listen_seconds:
                return []
            starts = [start + (part + 0.5) * duration / count - size / 2 for part in range(count)]
            sample = [Excerpt(at, _joined(reader.decode(at, at + size, self.rate))) for at in starts]
            if all(len(waveform) > 0.99 * size * self.rate and _audible(waveform) for _, waveform in sample):
                self.duration, self.partial = duration, True
                return sample
        return []

    def _sections(self, blocks: Iterable[np.ndarray], offset: float) -> Iterator[Excerpt]:
        for passage_start, passage in groupby(self._passages(blocks), key=lambda pair: pair[0]):
            for start, waveform in self._cut((block for _, block in passage), passage_start):
                if _audible(waveform):
                    yield Excerpt(offset + start / self.rate, waveform)

    def _passages(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """The seconds between long pauses, each with the sample at which its passage starts."""
        samples = 0
        start: int | None = None
        pause: list[np.ndarray] = []
        for second in _in_blocks_of(self.rate, blocks):
            if _audible(second):
                self._heard = True
                start = samples if start is None else start
                yield from ((start, held) for held in (*pause, second))
                pause = []
            elif start is not None:
                pause.append(second)
                if len(pause) > PAUSE:
                    start, pause = None, []
            samples += len(second)
            self.duration = samples / self.rate

    def _cut(self, blocks: Iterator[np.ndarray], start: int) -> Iterator[tuple[int, np.ndarray]]:
        """Trim a passage that begins at sample `start`, and cut it into sections, each with its first sample."""
        size, pause = round(self.section_seconds * self.rate), PAUSE * self.rate
        enough = 3 * size // 2 + 2 * pause  # A last section stays long enough, whatever is trimmed from its end.
        held = _fill(np.empty(0, np.float32), blocks, enough)
        lead = _lead_in(held, pause)
        start, held = start + lead, held[lead:]
        while len(held := _fill(held, blocks, enough)) >= enough:
            yield start, held[:size]
            start, held = start + size, held[size:]
        held = held[: len(held) - _lead_in(held[::-1], pause)]
        while len(held) > 3 * size // 2:
            yield start, held[:size]
            start, held = start + size, held[size:]
        if len(held) >= SHORTEST * self.rate:
            yield start, held


def _decode(stretch: Stretch, rate: int) -> Iterator[np.ndarray]:
    # Imported late: a machine that only reads features needs no FFmpeg.
    from collannot_torch.audio.decoding import decode

    return decode(stretch, rate)


def _joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    if not (parts := list(blocks)):
        raise AudioError("holds no audio")
    return np.concatenate(parts)


def _in_blocks_of(size: int, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same samples in equal blocks and a rest, so that pauses do not depend on how a codec packs its frames."""
    held, blocks = np.empty(0, np.float32), iter(blocks)
    while len(held := held if len(held) >= size else _fill(held, blocks, size)):
        yield held[:size]
        held = held[size:]


def _audible(waveform: np.ndarray) -> bool:
    """By its swing, since a constant offset makes no sound."""
    return bool(np.ptp(waveform) > 2 * SILENCE)


def _fill(held: np.ndarray, blocks: Iterator[np.ndarray], wanted: int) -> np.ndarray:
    parts, samples = [held], len(held)
    while samples < wanted and (block := next(blocks, None)) is not None:
        parts.append(block)
        samples += len(block)
    return np.concatenate(parts)


def _lead_in(waveform: np.ndarray, pause: int) -> int:
    """The number of samples before the sound begins."""
    level = np.abs(waveform[: 2 * pause])
    first = int(np.argmax(level > SILENCE))
    return int(np.argmax(level > FADE * level[first : first + pause].max()))
