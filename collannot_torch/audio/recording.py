"""Reading a file whole, or in sections without its silences."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from collannot_torch.errors import AudioError
from collannot_torch.features.settings import SAMPLE_RATE

SHORTEST = SAMPLE_RATE // 2
"""Samples of sound that the features need."""

SILENCE = 1e-4
"""-80 dB of full scale, a little above the dither of a 16-bit file."""

FADE = 3e-3
"""Sound begins and ends 50 dB below the nearby peak, which is the same place at any playback level."""

PAUSE = 10 * SAMPLE_RATE
"""A longer silence is left out, and the sound after it starts a new section."""


class Excerpt(NamedTuple):
    """One section of a recording."""

    start: float
    """Seconds from the start of the file."""
    waveform: np.ndarray
    long_song: bool
    """The recording has more than two sections."""


def read_waveform(path: str | Path, seconds: float | None = None) -> np.ndarray:
    """A file's audio, or its first `seconds`, as mono float32 `(samples,)` at `SAMPLE_RATE`. Silence is kept."""
    wanted = None if seconds is None else round(seconds * SAMPLE_RATE)
    blocks, samples = [], 0
    for block in _decode(path):
        blocks.append(block)
        samples += len(block)
        if wanted is not None and samples >= wanted:
            break
    if not blocks:
        raise AudioError("holds no audio")
    return np.concatenate(blocks)[:wanted]


class Recording:
    """Iterates over a file's sound in sections, in memory that does not grow with its length.

    Silence at either end and long pauses are left out. The last section before each is 0.5 to 1.5 times
    `section_seconds` long, or as long as there is sound.
    """

    def __init__(self, path: str | Path, section_seconds: float) -> None:
        self.path = path
        self.section_size = round(section_seconds * SAMPLE_RATE)
        self._samples = 0
        self._heard = False

    @property
    def duration(self) -> float:
        """Seconds decoded so far, silence included."""
        return self._samples / SAMPLE_RATE

    def __iter__(self) -> Iterator[Excerpt]:
        sections = (
            (start, waveform)
            for passage_start, passage in groupby(self._passages(), key=lambda pair: pair[0])
            for start, waveform in _cut((block for _, block in passage), passage_start, self.section_size)
            if _audible(waveform)
        )
        first = list(islice(sections, 3))
        if not first:
            if self._heard or self._samples < SHORTEST:
                raise AudioError(f"too short: it has less than {SHORTEST / SAMPLE_RATE} s of sound")
            raise AudioError("the audio is silent")
        for start, waveform in chain(first, sections):
            yield Excerpt(start / SAMPLE_RATE, waveform, long_song=len(first) > 2)

    def _passages(self) -> Iterator[tuple[int, np.ndarray]]:
        """The blocks between long pauses, each with the sample at which its passage starts."""
        self._samples = 0
        start: int | None = None
        pause: list[np.ndarray] = []
        for block in _decode(self.path):
            if _audible(block):
                self._heard = True
                start = self._samples if start is None else start
                yield from ((start, held) for held in (*pause, block))
                pause = []
            elif start is not None:
                pause.append(block)
                if sum(map(len, pause)) > PAUSE:
                    start, pause = None, []
            self._samples += len(block)


def _decode(path: str | Path) -> Iterator[np.ndarray]:
    # Imported late: a machine that only reads features needs no FFmpeg.
    from collannot_torch.audio.decoding import decode

    return decode(path)


def _audible(waveform: np.ndarray) -> bool:
    """By its swing, since a constant offset makes no sound."""
    return bool(np.ptp(waveform) > 2 * SILENCE)


def _cut(blocks: Iterable[np.ndarray], start: int, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Trim a passage that begins at sample `start`, and cut it into sections, each with its first sample."""
    blocks = iter(blocks)
    enough = 3 * size // 2 + 2 * PAUSE  # A last section stays long enough, whatever is trimmed from its end.
    held = _fill(np.empty(0, np.float32), blocks, enough)
    lead = _lead_in(held)
    start, held = start + lead, held[lead:]
    while len(held := _fill(held, blocks, enough)) >= enough:
        yield start, held[:size]
        start, held = start + size, held[size:]
    held = held[: len(held) - _lead_in(held[::-1])]
    while len(held) > 3 * size // 2:
        yield start, held[:size]
        start, held = start + size, held[size:]
    if len(held) >= SHORTEST:
        yield start, held


def _fill(held: np.ndarray, blocks: Iterator[np.ndarray], wanted: int) -> np.ndarray:
    parts, samples = [held], len(held)
    while samples < wanted and (block := next(blocks, None)) is not None:
        parts.append(block)
        samples += len(block)
    return np.concatenate(parts)


def _lead_in(waveform: np.ndarray) -> int:
    """The number of samples before the sound begins."""
    level = np.abs(waveform[: 2 * PAUSE])
    first = int(np.argmax(level > SILENCE))
    return int(np.argmax(level > FADE * level[first : first + PAUSE].max()))
