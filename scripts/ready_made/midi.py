"""Compose short random pieces whose instruments are known exactly, and render them with FluidSynth."""

import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator

from collannot_torch.features.settings import SAMPLE_RATE

SECONDS, PAUSE = 16, 2
DRUM_CHANNEL = 9

PROGRAMS = {
    "piano": (0, 1),
    "acoustic guitar": (24, 25),
    "electric guitar": (26, 27, 28),
    "distorted guitar": (29, 30),
    "strings": (48, 49, 44),
    "violin": (40, 41, 42),
    "synthesizer": (80, 81, 87, 89, 90, 95, 62),
    "organ": (16, 17, 18, 21),
    "wind": (22, 56, 57, 59, 64, 65, 66, 68, 71, 73),
    "mallets": (11, 12, 8, 46),
    "bass": (32, 33, 34),
    "synthesizer bass": (38, 39),
}
"""General MIDI programs, counted from 0."""

BANDS = {
    "solo": (("piano", "piano", "acoustic guitar", "acoustic guitar", "electric guitar", "organ"), (), (), 0),
    "chamber": (("piano", "strings", "acoustic guitar"), ("violin", "wind", "piano"), (), 0),
    "combo": (("piano", "acoustic guitar", "electric guitar", "organ"), ("wind", "violin", "mallets"), ("bass",), 0.8),
    "rock": (("distorted guitar",), ("distorted guitar", "electric guitar", "organ"), ("bass",), 1),
    "electronic": (("synthesizer",), ("synthesizer", "synthesizer", "piano"), ("synthesizer bass",), 0.7),
    "trap": (("piano", "synthesizer", "mallets", "acoustic guitar"), (), ("synthesizer bass",), 1),
    "drums": ((), (), (), 1),
}
"""What may play the chords, the tune and the bass, and how often there are drums."""

EFFECTS = (122, 123, 124, 125, 126, 127)
"""General MIDI's seashore, birds, telephone, helicopter, applause and gunshot."""


@dataclass
class Piece:
    words: set[str]
    """The band and its instruments."""
    programs: dict[int, int] = field(default_factory=dict)
    """By channel."""
    notes: list[tuple[int, float, float, int, int]] = field(default_factory=list)
    """Channel, start and length in seconds, pitch and velocity."""


def compose(band: str, chance: Generator) -> Piece:
    *parts, drums = BANDS[band]
    piece, beat = Piece({band}), 60 / (chance.uniform(62, 82) if band == "trap" else chance.uniform(66, 170))
    scale = np.array((0, 2, 3, 5, 7, 8, 10) if band == "trap" or chance.random() < 0.5 else (0, 2, 4, 5, 7, 9, 11))
    pitches = (scale + 12 * np.arange(6)[:, None]).ravel() + chance.integers(28, 37)
    roots = np.resize([0, *chance.choice((0, 1, 3, 4, 5), 3)], int(SECONDS / beat / 4) + 1)
    lines = {channel: (_chords, _tune, _bass)[channel](roots, chance) for channel, part in enumerate(parts) if part}
    for channel, line in lines.items():
        piece.words.add(instrument := str(chance.choice(parts[channel])))
        piece.programs[channel], velocity = chance.choice(PROGRAMS[instrument]), chance.integers(65, 105)
        piece.notes += [(channel, at * beat, length * beat, pitches[degree], velocity) for at, length, degree in line]
    if chance.random() < drums:
        piece.words.add("drums")
        piece.programs[DRUM_CHANNEL] = chance.choice((24, 25) if band in ("electronic", "trap") else (0, 8, 16))
        bar = list(_drums(band == "trap", chance))
        piece.notes += [
            (DRUM_CHANNEL, (4 * n + at) * beat, 0.1, drum, 105) for n in range(len(roots)) for at, drum in bar
        ]
    piece.notes = [
        (channel, at + chance.uniform(0, 0.015), length, pitch, velocity + chance.integers(-12, 12))
        for channel, at, length, pitch, velocity in piece.notes
    ]
    return piece


def effect(chance: Generator) -> Piece:
    starts = np.append(0, chance.uniform(0, SECONDS, chance.integers(3, 14)))
    notes = [(0, at, chance.uniform(3, 8), chance.integers(54, 68), chance.integers(70, 120)) for at in starts]
    return Piece({"noise"}, {0: chance.choice(EFFECTS)}, notes)


def render(pieces: list[Piece], soundfont: Path) -> np.ndarray:
    """`(pieces, samples)`. All go into one MIDI file, because loading the sounds takes longer than playing a piece."""
    events = []
    for number, piece in enumerate(pieces):
        start = number * (SECONDS + PAUSE)
        events += [(start, (0xC0 | channel, program)) for channel, program in piece.programs.items()]
        for channel, at, length, pitch, velocity in (note for note in piece.notes if note[1] < SECONDS - 0.1):
            events.append((start + at + 0.01, (0x90 | channel, pitch, velocity)))
            events.append((start + min(at + 0.95 * length, SECONDS), (0x80 | channel, pitch, 0)))
        events += [(start + SECONDS + PAUSE - 0.1, (0xB0 | channel, 120, 0)) for channel in piece.programs]
    events.sort(key=lambda event: event[0])
    ticks = np.diff([round(1000 * time) for time, _ in events], prepend=0)
    track = b"".join(bytes((0x80 | n >> 7, n & 0x7F, *event)) for n, (_, event) in zip(ticks, events, strict=True))
    track += b"\0\xff\x2f\0"
    with tempfile.TemporaryDirectory() as folder:
        score, sound = Path(folder, "pieces.mid"), Path(folder, "pieces.raw")
        score.write_bytes(struct.pack(">4sI3H4sI", b"MThd", 6, 0, 1, 500, b"MTrk", len(track)) + track)
        output = ["-r", str(SAMPLE_RATE), "-T", "raw", "-O", "float", "-F", sound]
        subprocess.run(["fluidsynth", "-niq", "-C", "0", *output, soundfont, score], check=True)
        left = np.memmap(sound, np.float32, "r")[::2]
        starts = SAMPLE_RATE * (SECONDS + PAUSE) * np.arange(len(pieces))
        return np.stack([left[start : start + SECONDS * SAMPLE_RATE] for start in starts])


Line = Iterator[tuple[float, float, int]]
"""Each note's start and length in beats, and its degree of the scale."""


def _chords(roots: np.ndarray, chance: Generator) -> Line:
    step, broken = chance.choice((0.5, 0.5, 1, 2, 4)), chance.random() < 0.5
    voicing = chance.choice((7, 7, 14)) + np.array((0, 4, 7, 9))
    for number, at in enumerate(np.arange(0, 4 * len(roots), step)):
        for degree in voicing[[number % 4]] if broken and step <= 1 else voicing:
            yield at, step * (2 if broken else 1), roots[int(at // 4)] + degree


def _tune(roots: np.ndarray, chance: Generator) -> Line:
    at, degree = 0.0, chance.integers(17, 25)
    while at < 4 * len(roots):
        length, degree = chance.choice((0.5, 0.5, 1, 1, 1.5, 2, 3)), np.clip(degree + chance.integers(-2, 3), 15, 27)
        if chance.random() < 0.85:
            yield at, length, degree
        at += length


def _bass(roots: np.ndarray, chance: Generator) -> Line:
    step = chance.choice((0.5, 1, 2))
    for at in np.arange(0, 4 * len(roots), step):
        yield at, step, roots[int(at // 4)] + chance.choice((0, 0, 0, 4))


def _drums(rolls: bool, chance: Generator) -> Iterator[tuple[float, int]]:
    """One bar: each stroke's beat and drum. `rolls` makes the hi-hat stutter."""
    snare, cymbal = chance.choice((38, 39, 40)), 42 if rolls else chance.choice((42, 42, 46, 51))
    yield from ((at, 36) for at in (0, *chance.choice((0.75, 1.5, 1.75, 2, 2, 2.5, 3.5), 2)))
    yield from ((at, snare) for at in (1, 3))
    for beat in range(4):
        strokes = chance.choice((4, 4, 6, 8)) if rolls else 2
        yield from ((beat + stroke / strokes, cymbal) for stroke in range(strokes))
