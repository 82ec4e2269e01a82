"""Random music whose beats and key are known exactly, and sounds that have no pulse or no key.

A band is composed as MIDI and played by FluidSynth. Drum machines, drones and noise are computed directly.
"""

import struct
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from collannot_torch.features.settings import SAMPLE_RATE

SECONDS, PAUSE = 16, 2
LATENCY = 0.01
"""FluidSynth's notes are heard about this long after their time."""

KICK, SNARE, HAT, PEDAL, RIDE, OPEN = (
    (35, 36),
    (37, 38, 39, 40, 38, 40),
    (42, 42, 42, 69, 70, 54),
    (44,),
    (51, 59),
    (46,),
)
PERCUSSION = (41, 43, 45, 47, 48, 50, 56, 60, 61, 62, 63, 64, 65, 66, 67, 75, 76)
BASSES, KEYBOARDS = range(32, 40), (0, 0, 0, 1, 2, 4, 5, 11, 16, 17, 18, 24, 25, 26, 27, 28, 29, 30, 46, 48, 62, 81)
PADS, LEADS = (
    (16, 19, 21, 48, 49, 50, 52, 53, 60, *range(88, 96)),
    (0, 11, 22, 26, 29, 40, 53, 56, 59, 65, 66, 71, 73, 80),
)


class Piece(NamedTuple):
    waveform: np.ndarray
    beats: np.ndarray
    """In seconds. Empty if there is no pulse."""
    key: int | None
    """An index into `facts.KEYS`, -1 if there is no key, or None if it is open."""


class Style(NamedTuple):
    """A pattern has a character for each sixteenth: `x` is played always, a digit that many times in ten."""

    bpm: tuple[int, int]
    swing: tuple[float, float]
    drums: dict[tuple[int, ...], str]
    bass: str
    chords: str
    jazz: bool = False


STRAIGHT = (0.5, 0.5)
BACKBEAT, EIGHTHS = "....x.......x...", "x1x1x1x1x1x1x1x1"
SWING_DRUMS = {RIDE: "x.1.x.8.x.1.x.8.", PEDAL: "....8.......8...", SNARE: "..1.1.2...1.1.2.", KICK: "3.....1.1.....1."}
# fmt: off
STYLES = (
    *[Style((100, 270), (0.56, 0.7), SWING_DRUMS, "x...x.1.x...x.1.", "5.2.1.5.2.2.1.3.", jazz=True)] * 3,
    Style((55, 110), (0.6, 0.7), SWING_DRUMS, "x...2.1.x...2.2.", "8...2.2.6...2.1.", jazz=True),
    Style((90, 200), (0.5, 0.67), {KICK: "x...........", RIDE: "x...8.3.8.2."}, "x.......2...", "3...8...8...", True),
    Style((60, 170), (0.62, 0.7), {KICK: "x.....3.x.....3.", SNARE: BACKBEAT, HAT: "x.7.x.7.x.7.x.7."},
          "x.5.9.5.9.5.9.5.", "7.5.7.5.7.5.7.5."),
    *[Style((70, 190), STRAIGHT, {KICK: "x.1...4.8.5...1.", SNARE: BACKBEAT, HAT: EIGHTHS},
            "x.5.5.7.8.5.5.5.", "x.4.6.5.6.4.6.4.")] * 2,
    Style((55, 95), STRAIGHT, {KICK: "x.....5.8.......", SNARE: BACKBEAT, HAT: EIGHTHS},
          "x.....5.8.....2.", "x.3.6.3.8.3.6.3."),
    Style((110, 195), STRAIGHT, {KICK: "x...x...x...x...", SNARE: BACKBEAT, OPEN: "..x...x...x...x."},
          "3182318231823182", "4.63.46.4.63.46."),
    *[Style((160, 182), STRAIGHT, {KICK: "x.2...1.1.x2....", SNARE: "....x..4.4..x.13", HAT: "x2x2x2x2x2x2x2x2"},
            "x.....3...4.....", "6.....1...1.....")] * 2,
    *[Style((76, 108), (0.5, 0.53), {KICK: "x.22..3425611.12", SNARE: BACKBEAT, HAT: EIGHTHS},
            "x..3..3.2.5...2.", "7..2..2.3.2...1.")] * 2,
    Style((115, 142), STRAIGHT, {KICK: "x.3...4.1.82..1.", SNARE: "....x..3.3..x..2", HAT: "x4x4x4x4x4x4x4x4"},
          "x..4..5...5..2..", "6..3..3...3..2.."),
)
SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10))
PROGRESSIONS = (
    ("1451", "1564", "1645", "1415", "1625", "1251", "2511", "1144", "11441155", "1364", "4511", "36251125",
     "14736251"),
    ("1451", "1767", "1637", "1411", "1645", "1251", "2511", "1144", "11441155", "1765", "1374", "1117", "14736251"),
)
# fmt: on

Note = tuple[float, float, int, int, int]
"""Start and length in seconds, channel, pitch and velocity."""


def beat_grid(random: Random, style: Style, steady: bool) -> np.ndarray:
    """The time of every sixteenth, from before the piece starts to after it ends."""
    period = 60 / np.exp(random.uniform(*np.log(style.bpm)))
    drift = np.cumsum([random.gauss(0, 0 if steady else 0.004) for _ in range(int(SECONDS / period) + 16)])
    beats = np.cumsum(period * np.exp(drift)) - period * random.uniform(1, 9)
    swing = random.uniform(*style.swing)
    places = np.arange(len(beats) - 1)[:, None] + [0, swing / 2, swing, (1 + swing) / 2]
    return np.interp(places.ravel(), np.arange(len(beats)), beats)


def played(random: Random, pattern: str, steps: int, looped: bool) -> list[int]:
    """The sixteenths on which a pattern sounds. A loop repeats its first bar or two."""
    cycle = len(pattern) * random.choice((1, 2)) if looped else steps
    chances = [{"x": 10, ".": 0}.get(mark) if mark in "x." else int(mark) for mark in pattern]
    sounds = [random.random() * 10 < chances[step % len(pattern)] for step in range(cycle)]
    return [step for step in range(steps) if sounds[step % cycle]]


def chord_tones(random: Random, minor: bool, degree: int, jazz: bool) -> list[int]:
    """Semitones above the tonic. Dominants are often major, and jazz adds sevenths, ninths and secondary dominants."""
    tones = [SCALES[minor][(degree + 2 * third) % 7] for third in range(random.choice((4, 4, 5)) if jazz else 3)]
    if (degree == 4 and random.random() < 0.7) or (jazz and degree in (1, 2, 5) and random.random() < 0.3):
        tones[1] = tones[0] + 4
    return tones


def compose(random: Random) -> tuple[list[Note], list[int], np.ndarray, int | None]:
    """The notes, each channel's program, the beats and the key."""
    style, tonic, minor = random.choice(STYLES), random.randrange(12), random.random() < 0.45
    kind = random.choices(("band", "no drums", "drums", "free", "held"), (52, 14, 14, 13, 7))[0]
    looped = not style.jazz and random.random() < 0.7
    grid, bar = beat_grid(random, style, looped), len(style.bass)
    if kind == "free":
        grid = np.cumsum([random.gammavariate(0.7, 0.35) for _ in range(400)]) * random.uniform(0.6, 2) - 1
    programs = [random.choice(group) for group in (BASSES, PADS if kind == "held" else KEYBOARDS, LEADS, PADS)]
    steps, notes, looseness = len(grid) - 17, [], 0 if looped else random.uniform(0.003, 0.015)
    degrees, span = random.choice(PROGRESSIONS[minor]), bar * random.choice((1, 1, 2)) // random.choice((1, 1, 2))
    chords = [chord_tones(random, minor, int(degree) - 1, style.jazz) for degree in degrees]

    def play(channel: int, onsets: list[int], pitches, level: float, legato: float = 0.9) -> None:
        for step, following in zip(onsets, [*onsets[1:], steps], strict=False):
            start, length = grid[step] + random.gauss(0, looseness), (grid[following] - grid[step]) * legato
            velocity = int(min(127, level * random.uniform(0.75, 1.1)))
            notes.extend((start, length, channel, pitch, velocity) for pitch in pitches(step))

    def voiced(step: int, lowest: int) -> list[int]:
        return [lowest + (tonic + tone - lowest) % 12 for tone in chords[step // span % len(chords)]]

    def bass(roots: float, step: int) -> list[int]:
        return [voiced(step, 30)[0 if step % span == 0 or random.random() < roots else random.randrange(3)]]

    def melody(step: int) -> list[int]:
        scale = [60 + (tonic + tone) % 12 for tone in SCALES[minor]]
        return [random.choice(random.choice((scale, voiced(step, 62)))) + (style.jazz and random.random() < 0.1)]

    if kind == "held":
        notes = [(random.uniform(-0.1, 0.5), SECONDS, random.choice((1, 3)), pitch, 90) for pitch in voiced(0, 48)]
        return notes, programs, np.zeros(0), None
    if kind in ("band", "drums"):
        extra = {(drum,): "2121" * (bar // 4) for drum in random.sample(PERCUSSION, random.choice((0, 0, 1, 3)))}
        for drums, pattern in (style.drums | extra).items():
            drum, level = random.choice(drums), random.uniform(60, 100 if style.jazz else 127)
            play(9, played(random, pattern, steps, looped), lambda _, drum=drum: [drum], level)
    if kind != "drums":
        lowest, broken = random.randrange(48, 60), random.random() < 0.25
        if random.random() < 0.85:
            roots = 0.3 if style.jazz else random.uniform(0.6, 1)
            play(
                0,
                played(random, style.bass, steps, looped),
                partial(bass, roots),
                random.uniform(70, 120),
                random.uniform(0.6, 1),
            )
        comping = lambda step: random.sample(voiced(step, lowest), 1) if broken else voiced(step, lowest)  # noqa: E731
        onsets = played(random, ("x.x." * 4)[:bar] if broken else style.chords, steps, looped)
        play(1, onsets, comping, random.uniform(55, 100), random.uniform(0.4, 1))
        if random.random() < 0.7:
            play(2, played(random, ("6.5." * 4)[:bar], steps, False), melody, random.uniform(60, 110))
        if random.random() < 0.3:
            play(3, list(range(0, steps, span)), lambda step: voiced(step, 55), random.uniform(50, 90), 1)
    return notes, programs, grid[:0] if kind == "free" else grid[::4], -1 if kind == "drums" else tonic + 12 * minor


def midi_file(events: list[tuple[float, bytes]]) -> bytes:
    """A single track in which a tick is a millisecond."""
    track, now = bytearray(), 0
    for seconds, message in sorted(events, key=lambda event: event[0]):
        wait = round(1000 * seconds) - now
        track += bytes([0x80 | wait >> 14, 0x80 | wait >> 7 & 0x7F, wait & 0x7F]) + message
        now += wait
    track += b"\0\xff\x2f\0"
    return b"MThd" + struct.pack(">IHHH", 6, 0, 1, 500) + b"MTrk" + struct.pack(">I", len(track)) + track


def bands(count: int, random: Random, soundfont: Path) -> Iterator[Piece]:
    """All pieces are played one after another, since loading the sound font takes longer than playing one."""
    events, truths = [(count * (SECONDS + PAUSE), b"\xb0\x78\0")], []
    for index in range(count):
        notes, programs, beats, key = compose(random)
        offset = index * (SECONDS + PAUSE)
        for channel, program in [*enumerate(programs), (9, random.choice((0, 0, 8, 16, 24, 25, 32, 40)))]:
            events += [(offset, bytes([0xB0 | channel, 120, 0])), (offset, bytes([0xC0 | channel, program]))]
            events.append((offset, bytes([0xB0 | channel, 91, random.randrange(110)])))
        for start, length, channel, pitch, velocity in notes:
            if -0.5 < start < SECONDS:
                events.append((offset + 1 + start, bytes([0x90 | channel, pitch, velocity])))
                events.append((offset + 1 + min(start + length, SECONDS + 0.1), bytes([0x80 | channel, pitch, 0])))
        truths.append((beats[(beats >= 0) & (beats < SECONDS)], key))
    with tempfile.TemporaryDirectory() as folder:
        score, sound = Path(folder, "score.mid"), Path(folder, "sound.raw")
        score.write_bytes(midi_file(events))
        options = ["-niq", "-C0", "-r", str(SAMPLE_RATE), "-T", "raw", "-O", "float", "-F", sound]
        subprocess.run(["fluidsynth", *options, soundfont, score], check=True)
        stereo = np.memmap(sound, np.float32, "r").reshape(-1, 2)
        for index, truth in enumerate(truths):
            first = round((index * (SECONDS + PAUSE) + 1 + LATENCY) * SAMPLE_RATE)
            yield Piece(stereo[first : first + SECONDS * SAMPLE_RATE] @ np.ones(2, np.float32), *truth)


def coloured_noise(random: Random, samples: int) -> np.ndarray:
    spectrum = np.fft.rfft(np.random.default_rng(random.getrandbits(32)).normal(size=samples))
    decibels = np.cumsum([random.gauss(-2, 7) for _ in range(8)])
    gains = 10 ** (np.interp(np.log2(1 + np.linspace(0, 127, len(spectrum))), range(8), decibels) / 20)
    noise = np.fft.irfft(spectrum * gains, samples)
    return noise / noise.std()


def drum(random: Random, pitch: tuple[float, float], noisiness: float) -> np.ndarray:
    """A falling sine and a burst of noise."""
    time = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    frequency = random.uniform(*pitch) * (1 + random.choice((0, 1, 3)) * np.exp(-random.uniform(20, 80) * time))
    tone, noise = np.sin(2 * np.pi * frequency.cumsum() / SAMPLE_RATE), coloured_noise(random, len(time))
    noise = np.diff(noise, prepend=0) / np.diff(noise).std() if noisiness == 1 else noise
    return ((1 - noisiness) * tone + noisiness * noise / 2) * np.exp(-random.uniform(8, 30 + 70 * noisiness) * time)


def machine(random: Random) -> Piece:
    """A drum machine, a metronome, random knocks, a drone or noise."""
    kind = random.choices(("drums", "metronome", "knocks", "drone", "noise"), (45, 7, 13, 22, 13))[0]
    time = np.arange(SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    coarse = time[::160]

    def swell() -> np.ndarray:
        waves = sum(np.sin(random.uniform(0.1, 1.5) * coarse + random.uniform(0, 7)) for _ in range(3))
        return np.interp(time, coarse, np.exp(random.choice((0, 0.1, 0.4)) * waves))

    if kind == "noise":
        return Piece(coloured_noise(random, len(time)) * swell(), np.zeros(0), -1)
    if kind == "drone":
        root, tones = random.uniform(50, 400), random.sample((0, 3, 4, 7, 10, 12, 16, 19), random.randint(1, 4))
        waveform, rolloff = 0, random.uniform(0.7, 2.5)
        for tone in tones:
            phase = (2 * np.pi * root * 2 ** (tone / 12 + random.gauss(0, 0.002)) * time).astype(np.float32)
            waveform += swell() * sum(np.sin(k * phase) / k**rolloff for k in range(1, random.randint(2, 7)))
        return Piece(
            waveform * np.minimum(1, np.minimum(time, time[::-1]) / random.uniform(0.01, 4)), np.zeros(0), None
        )
    style = Style((50, 200), STRAIGHT, {}, "", "") if kind == "metronome" else random.choice(STYLES[5:])
    grid, waveform = beat_grid(random, style, steady=True), np.zeros(len(time) + SAMPLE_RATE)
    beats = grid[::4]
    if kind == "metronome":
        parts = [(drum(random, (50, 2000), random.random()), beats)]
    elif kind == "knocks":
        times = [random.uniform(0, SECONDS) for _ in range(int(2 ** random.uniform(1, 8)))]
        parts, beats = [(drum(random, (50, 900), random.uniform(0.3, 1)), times[n::3]) for n in range(3)], beats[:0]
    else:
        kit = {KICK: ((40, 70), random.uniform(0, 0.1)), SNARE: ((150, 260), random.uniform(0.4, 0.9))}
        parts = [
            (
                drum(random, *kit.get(name, ((1, 1), 1))) * random.uniform(0.4, 1) ** (1 if name in kit else 3),
                grid[steps],
            )
            for name, pattern in style.drums.items()
            for steps in [played(random, pattern, len(grid), looped=True)]
        ]
    for sound, times in parts:
        for first in (round(start * SAMPLE_RATE) for start in times if 0 <= start < SECONDS):
            waveform[first : first + len(sound)] += sound
    return Piece(waveform[: len(time)], beats[(beats >= 0) & (beats < SECONDS)], -1)


def pieces(count: int, seed: int, soundfont: Path) -> Iterator[Piece]:
    """`count` pieces of a band, then half as many computed sounds. Half of all have noise behind them."""
    random = Random(seed)
    for group in (bands(count, random, soundfont), (machine(random) for _ in range(count // 2))):
        for waveform, beats, key in group:
            if random.random() < 0.5:
                waveform = waveform + coloured_noise(random, len(waveform)) * waveform.std() * 10 ** random.uniform(
                    -3, -1
                )
            yield Piece(waveform.astype(np.float32), beats, key)
