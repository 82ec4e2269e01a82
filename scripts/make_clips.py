"""Compose and synthesise the example clips that `collannot tag` describes when it is given no music."""

from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from collannot_torch.io.files import PACKAGE

RATE = 48_000
BIT_RATE = 32_000
random = np.random.default_rng(0)


def hertz(note: float) -> float:
    return 440 * 2 ** ((note - 69) / 12)


def clock(seconds: float) -> np.ndarray:
    return np.arange(round(seconds * RATE)) / RATE


def band(signal: np.ndarray, low: float, high: float) -> np.ndarray:
    """Falls by 12 dB an octave below `low` and by 24 above `high`."""
    frequencies = np.fft.rfftfreq(len(signal), 1 / RATE) + 1e-3
    gains = ((1 + (low / frequencies) ** 4) * (1 + (frequencies / high) ** 8)) ** -0.5
    return np.fft.irfft(np.fft.rfft(signal) * gains, len(signal))


def gated(signal: np.ndarray, attack: float = 0.002, release: float = 0.02) -> np.ndarray:
    time = np.arange(len(signal)) / RATE
    return signal * (time / attack).clip(max=1) * (time[::-1] / release).clip(max=1)


def string(note: float, seconds: float, *, ring: float, brightness: float, stiffness: float = 0) -> np.ndarray:
    """A string set off at an eighth of its length. Its partials fade the sooner the higher they are."""
    time, sound = clock(seconds), np.zeros(round(seconds * RATE))
    for number in range(1, 40):
        frequency = hertz(note) * number * (1 + stiffness * number**2) ** 0.5
        if frequency < 8000:
            level = np.sin(np.pi * number / 8.3) / number * np.exp(-frequency / brightness)
            fading = np.exp(-time * (1 + frequency / 700) / ring)
            sound += level * fading * np.sin(2 * np.pi * frequency * time + random.uniform(0, 6))
    return sound


def piano(note: int, seconds: float, force: float) -> np.ndarray:
    """Of the two strings of a key, one dies quickly and the other sings on, slightly out of tune."""
    tone = {"brightness": 2600 * force, "stiffness": 3e-4 * 2 ** ((note - 60) / 14)}
    sound = string(note, seconds, ring=0.7, **tone) + 0.5 * string(note + 0.012, seconds, ring=4, **tone)
    return force * gated(sound + 0.1 * hiss(seconds, 60, 900, 0.025), 0.004, 0.15)


def saw(note: float, seconds: float, cutoff: float) -> np.ndarray:
    voices = [(hertz(note + detune) * clock(seconds) + random.random()) % 1 - 0.5 for detune in (-0.08, 0, 0.08)]
    return gated(band(np.sum(voices, 0), 30, cutoff))


def hiss(seconds: float, low: float, high: float, decay: float) -> np.ndarray:
    noise = band(random.normal(size=len(time := clock(seconds))), low, high)
    return noise / noise.std() * np.exp(-time / decay)


def drum(pitch: float, bend: float, decay: float) -> np.ndarray:
    time = clock(0.45)
    phase = 2 * np.pi * np.cumsum(pitch + bend * np.exp(-time / 0.025)) / RATE
    return gated(np.sin(phase) * np.exp(-time / decay))


class Track:
    def __init__(self, bpm: float, beats: int) -> None:
        self.beat = 60 / bpm
        self.sound = np.zeros(round((beats * self.beat + 0.6) * RATE))

    def play(self, beat: float, sound: np.ndarray, looseness: float = 0) -> None:
        start = round((beat * self.beat + looseness * random.random()) * RATE)
        self.sound[start : start + len(sound)] += sound[: len(self.sound) - start]

    def in_room(self, decay: float, wet: float) -> np.ndarray:
        echo, size = hiss(6 * decay, 150, 4000, decay), 2 * len(self.sound)
        tail = np.fft.irfft(np.fft.rfft(self.sound, size) * np.fft.rfft(echo / np.linalg.norm(echo), size))
        return self.sound + wet * tail[: len(self.sound)]


def nocturne() -> np.ndarray:
    """A slow piano piece in A minor: a tune over broken chords."""
    track = Track(69, 18)
    chords = [(45, 52, 60), (41, 50, 57), (40, 52, 56), (45, 52, 60), (40, 50, 56), (33, 45, 52)]
    tune = [(76, 1.5), (74, 0.5), (72, 1), (77, 1.5), (76, 0.5), (74, 1), (71, 1), (74, 0.5), (72, 0.5), (71, 1)]
    tune += [(72, 1), (76, 1), (81, 1), (80, 1), (74, 1), (71, 1), (69, 3)]
    for bar, (bass, low, high) in enumerate(chords):
        for step, note in enumerate((bass, low, high, low + 12, high, low)):
            held = (3.2 - step / 2) * track.beat
            track.play(3 * bar + step / 2, piano(note, held, random.uniform(0.4, 0.55)), 0.04)
    beat = 0.0
    for note, length in tune:
        track.play(beat, piano(note, (length + 0.4) * track.beat, random.uniform(0.8, 1)), 0.04)
        beat += length
    return track.in_room(0.3, 0.7)


def club() -> np.ndarray:
    """Techno in F minor: a kick on every beat, a bass between them, and an arpeggio whose filter opens."""
    track = Track(128, 32)
    chords = [(53, 56, 60), (53, 56, 60), (53, 56, 61), (51, 55, 58)]
    for beat in range(32):
        chord = chords[beat // 4 % 4]
        track.play(beat, 1.3 * drum(48, 150, 0.13))
        track.play(beat + 0.5, 0.9 * saw(41, 0.2, 400) + 0.2 * hiss(0.2, 5000, 12_000, 0.05))
        if beat % 2:
            track.play(beat, 0.25 * hiss(0.25, 900, 4000, 0.04))
        for step in range(4):
            note = chord[(4 * beat + step) % 3] + 12 * (1 + (step == 3))
            track.play(beat + step / 4, 0.13 * saw(note, 0.1, 900 + 130 * beat) + 0.08 * hiss(0.1, 7000, 14_000, 0.012))
        if beat % 4 == 0:
            track.play(beat, 0.07 * gated(np.sum([saw(note + 12, 1.9, 2200) for note in chord], 0), 0.3, 0.3))
    return track.in_room(0.15, 0.2)


def trio() -> np.ndarray:
    """Swing in B flat: a piano line and short chords over a walking bass and a ride cymbal."""
    track = Track(168, 40)
    bars = [
        ((36, 38, 39, 40), (51, 55, 58, 62), (67, 70, 74, 72, 70, 67, 63, 62)),
        ((41, 45, 36, 35), (51, 55, 57, 62), (60, 63, 67, 66, 69, 73, 75, 74)),
        ((34, 38, 41, 42), (50, 53, 57, 60), (77, 74, 70, 69, 72, 0, 0, 70)),
        ((43, 41, 38, 37), (53, 56, 59, 63), (71, 74, 77, 80, 79, 75, 0, 0)),
    ]
    for bar in range(10):
        walk, chord, line = bars[bar % 4]
        for beat, note in enumerate(walk, 4 * bar):
            pluck = string(note, track.beat, ring=0.5, brightness=350) + 0.05 * hiss(track.beat, 80, 900, 0.015)
            track.play(beat, 2.6 * gated(pluck, 0.01, 0.05), 0.015)
            for stroke in (0, 0.67)[: 1 + beat % 2]:
                track.play(beat + stroke, hiss(1.2, 4000, 11_000, 0.25) * random.uniform(0.03, 0.06), 0.015)
            if random.random() < 0.3:
                track.play(beat + 0.67, 0.1 * drum(200, 40, 0.04) + 0.04 * hiss(0.45, 500, 6000, 0.07), 0.015)
        for stab in random.choice([0, 0.67, 1.67, 2.67], 2, replace=False):
            for note in chord:
                track.play(4 * bar + stab, piano(note, 0.35, random.uniform(0.45, 0.6)), 0.02)
        for step, note in enumerate(line[::-1] if 4 <= bar < 8 else line):
            if note:
                track.play(4 * bar + step // 2 + step % 2 * 0.64, piano(note, 0.3, random.uniform(0.7, 1.1)), 0.025)
    return track.in_room(0.13, 0.3)


def write_opus(path: Path, sound: np.ndarray) -> None:
    samples = gated(0.8 * sound / abs(sound).max(), release=0.5).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = RATE
    with av.open(path, "w", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", rate=RATE, layout="mono", bit_rate=BIT_RATE)
        container.mux([*stream.encode(frame), *stream.encode(None)])


def main() -> None:
    pieces: list[Callable[[], np.ndarray]] = [club, nocturne, trio]
    for piece in pieces:
        write_opus(PACKAGE / "clips" / f"{piece.__name__}.opus", piece())


if __name__ == "__main__":
    main()
