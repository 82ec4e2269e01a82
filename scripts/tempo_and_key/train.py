"""Train the weights of the feature sets `pulse` and `tonality`, after `teacher.py` has labelled the clips.

    python -m scripts.tempo_and_key.train DATA WORK [--only pulse|tonality]

It needs FluidSynth and a General MIDI sound font. Everything random is seeded.
"""

import argparse
import math
import random
import time
from collections import Counter
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss
from torch.nn.utils.rnn import pad_sequence

from collannot_torch.features import pulse, tonality
from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.cochleagram import BANDS, FRAME_RATE
from scripts.tempo_and_key.clips import SOUNDFONT, Clip, load, training_clips

SOURCES = {"4q": 1.0, "ishkur": 0.5, "speech": 2.0, "synthetic": 0.5}
"""How often a clip of each set is drawn."""

GENRE_ODDS = {"Drum & Bass": 2.5, "Hip-Hop": 3, "Downtempo": 2, "Rap": 2}
BATCH = 12

GENRE_BPM = {
    "Drum & Bass": (140, 200),
    "Hardcore": (130, 260),
    **dict.fromkeys(("Hip-Hop", "Rap", "Downtempo"), (70, 140)),
    **dict.fromkeys(("House", "Techno", "Trance", "Breakbeat", "Disco"), (95, 190)),
}
"""Where DJs count these genres. The teacher's beats are halved or doubled to fit."""

CLEAR = 0.25
"""From this mean activation on, the teacher's beats are fully believed. Under a quarter of it they are not used."""


def corrected_beats(clip: Clip) -> tuple[np.ndarray, float]:
    """A clip's beats at its genre's tempo, and how far to believe them: negative if only their tempo is known."""
    beats, belief = clip.beats, min(1, max(0, (clip.clarity / CLEAR - 0.25) / 0.75))
    if clip.genre in GENRE_BPM and len(beats) > 3:
        (low, high), bpm = GENRE_BPM[clip.genre], 60 / np.median(np.diff(beats))
        if low <= 2 * bpm <= high and bpm < low:
            return np.interp(np.arange(2 * len(beats) - 1) / 2, np.arange(len(beats)), beats), belief
        if not low <= bpm <= high:
            return (beats[::2], -belief) if low <= bpm / 2 <= high else (beats, 0)
    return beats, belief


def resampled(values: Tensor, positions: Tensor) -> Tensor:
    below = positions.long().clamp(0, len(values) - 2)
    return torch.lerp(values[below].float(), values[below + 1].float(), (positions - below).clamp(0, 1)[:, None])


def pulse_example(clip: Clip, size: int) -> tuple[Tensor, Tensor, list[float]]:
    """A stretch at another speed: its frames and beats, and the numbers that `pulse_loss` names."""
    beats, belief = corrected_beats(clip)
    speed = math.exp(random.gauss(0, 0.05 if clip.genre == "Drum & Bass" else 0.1))
    if clip.genre in ("Hip-Hop", "Rap") and len(beats) > 3 and random.random() < 0.6:
        # Few clips of hip-hop are as slow as half the tempo of drum and bass, which is where the two are confused.
        speed = max(0.75, min(1.1, random.uniform(74, 92) * np.median(np.diff(beats)) / 60))
    size = min(size, int((len(clip.frames) - 1) / speed))
    first = random.uniform(0, len(clip.frames) - 1 - size * speed)
    frames = resampled(clip.frames, first + speed * torch.arange(size))
    places = (beats * FRAME_RATE - 0.5 - first) / speed
    distances = abs(np.arange(size)[:, None] - np.append(places, -99)).min(1)
    intervals = np.diff(places[(places > -20) & (places < size + 20)])
    steady = intervals[abs(intervals / np.sort(intervals)[len(intervals) // 2] - 1) < 0.1] if len(intervals) else []
    bpm = 60 * FRAME_RATE / np.mean(steady) if len(steady) else 100
    exact = clip.clarity == 1
    weights = max(belief, 0), abs(belief) * (len(steady) > 1), float(exact or belief != 0)
    # The teacher stops at 215 BPM and often follows fast swing at half its tempo, so there the double may be right too.
    other = 2 * bpm if clip.genre == "Jazz" and 85 < bpm < 145 else bpm
    return frames, torch.from_numpy(np.clip(1.75 - distances, 0, 1)).float(), [bpm, other, len(beats) > 0, *weights]


def recoloured(frames: Tensor) -> Tensor:
    """A batch shifted in pitch, with other dynamics, and with a range of bands left out."""
    levels, growth = frames.split([BANDS, pulse.PARTIAL_BANDS], 2)
    count, bands = len(frames), torch.arange(BANDS)
    shifted = (bands * (0.08 * torch.randn(count, 1)).exp()).round().long().clamp_max(BANDS - 1)
    kept = (bands - BANDS * torch.rand(count, 1)).abs() > 12 * torch.rand(count, 1) - 4
    moves = (bands[:, None] == shifted[:, None]) * (kept * (0.2 * torch.randn(count, 1)).exp())[:, None]
    return torch.cat([levels @ moves, growth * (0.2 * torch.randn(count, 1, 1)).exp()], 2)


def pulse_loss(network: pulse.PulseNetwork, clips: list[Clip]) -> Tensor:
    size = min(
        random.choice((150, 300, 500, 500, 750, 750, 1000)), sorted(len(clip.frames) for clip in clips)[len(clips) // 3]
    )
    rows, targets, numbers = zip(*(pulse_example(clip, size // 50 * 50) for clip in clips), strict=True)
    frames = Steps(recoloured(pad_sequence(list(rows), batch_first=True)), torch.tensor([len(row) for row in rows]))
    *bpm, has_pulse, beat_weights, tempo_weights, pulse_weights = torch.tensor(numbers, dtype=torch.float32).T
    logits = network(frames)
    beats = binary_loss(logits.beats, pad_sequence(list(targets), batch_first=True), reduction="none")
    beats = Steps(beats[..., None], frames.lengths).mean()[:, 0] * (0.3 + 0.7 * has_pulse)
    nearness = ((network.bpm / torch.stack(bpm)[..., None]).log() / 0.012).square().clamp_max(60).mul(-0.5).softmax(2)
    tempi = -(nearness * logits.tempi.log_softmax(1)).sum(2).logsumexp(0)
    present = binary_loss(logits.pulse, has_pulse, reduction="none")
    return (8 * beats * beat_weights + 0.4 * tempi * tempo_weights + 0.5 * present * pulse_weights).mean()


def key_target(clip: Clip) -> Tensor:
    """The exact key, or for a recording the product of two opinions: madmom's and the papers' key finder's."""
    if clip.keys is None:
        return torch.zeros(24)
    return ((clip.keys + 1e-4).log() / 2 + 7 * clip.fits).softmax(0) if "path" in clip.row else clip.keys


def key_loss(network: tonality.KeyNetwork, clips: list[Clip]) -> Tensor:
    size, rows, targets = random.choice((81, 160, 240, 300)), [], []
    for clip in clips:
        speed, semitones = math.exp(random.gauss(0, 0.15)), random.randint(-4, 4)
        count = max(81, min(size, int(len(clip.notes) / speed)))
        notes = resampled(
            clip.notes, random.uniform(0, max(0, len(clip.notes) - count * speed)) + speed * torch.arange(count)
        )
        tilt = torch.linspace(random.gauss(0, 0.25), random.gauss(0, 0.25), notes.shape[1]).exp()
        rows.append(nn.functional.pad(notes, (semitones, -semitones)) * tilt)
        targets.append(key_target(clip).view(2, 12).roll(semitones, 1).flatten())
    keys, tonal = network(Steps(pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows])))
    target = torch.stack(targets)
    has_key = torch.tensor([clip.keys is None or bool(clip.keys.any()) for clip in clips]).float()
    # A recording whose key the teacher doubts may be a drum track, so it does not count as tonal.
    # Clips without a key are few, and count four times.
    known = ((target.amax(1) > 0.4) | ~target.any(1)).float()
    return nn.functional.cross_entropy(keys, target) + binary_loss(tonal, has_key, known * (4 - 3 * has_key))


def fit(network: nn.Module, loss: Callable, clips: list[Clip], steps: int, rate: float) -> dict[str, Tensor]:
    """AdamW under a one-cycle schedule."""
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
    total, odds = 0.0, list(accumulate(SOURCES[clip.source] * GENRE_ODDS.get(clip.genre, 1) for clip in clips))
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        value = loss(network, random.choices(clips, cum_weights=odds, k=BATCH))
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        schedule.step()
        total += value.item()
        if step % (steps // 10) == 0:
            print(f"step {step}: loss {total / (steps // 10):.3f}, {time.process_time():.0f} core-seconds", flush=True)
            total = 0.0
    return network.state_dict()


RECIPES = {
    "pulse": (pulse.PulseNetwork, pulse_loss, 7000, 6e-3),
    "tonality": (tonality.KeyNetwork, key_loss, 5000, 4e-3),
}
"""Each set's network, loss, number of steps and peak learning rate."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the research data sets")
    parser.add_argument("work", type=Path, help="the folder with the teacher's labels")
    parser.add_argument("--soundfont", type=Path, default=SOUNDFONT)
    parser.add_argument("--only", choices=("pulse", "tonality"))
    parser.add_argument("--steps", type=int, help="fewer than the shipped weights had, for a trial")
    parser.add_argument("--out", type=Path, default=pulse.WEIGHTS.parent, help="the folder for the weights")
    arguments = parser.parse_args()
    clips = [clip for name in SOURCES for clip in load(arguments.data, arguments.work, name, arguments.soundfont)]
    clips = training_clips(arguments.data, clips)
    print(f"{len(clips)} clips:", dict(Counter(clip.source for clip in clips)))
    for name in [arguments.only] if arguments.only else RECIPES:
        random.seed(0)
        torch.manual_seed(0)
        kind, loss, steps, rate = RECIPES[name]
        weights = fit(kind(), loss, clips, arguments.steps or steps, rate)
        save_file(weights, arguments.out / f"{name}.safetensors", {"licence": "CC BY-NC-SA 4.0"})


if __name__ == "__main__":
    main()
