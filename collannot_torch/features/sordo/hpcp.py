"""The tuning of a song, and the strength of the twelve pitch classes in each frame."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.frames import Framing, peak_heights, vertex
from collannot_torch.features.streams import Steps

SIZE = 92 * SAMPLE_RATE // 1000
FRAME_SECONDS = SIZE / 2 / SAMPLE_RATE

MIDDLE_NOTE, SEMITONES = 57, 60
"""Notes count under a Hann window over five octaves around MIDI's A3, from 39 to 1245 Hz. It keeps out most overtones,
and since it spans whole octaves, it favours no pitch class."""

FIRST_BIN, HIGHEST = 3, 1500.0
SMOOTHING_FRAMES = 4
ENVELOPE_HZ = 275.0

TUNING_FROM_HZ = 150.0
"""Lower down, a bin is wider than a semitone."""


class Chroma(NamedTuple):
    strengths: Steps
    """`(batch, frames, 12)`, from C up."""
    tuning: Tensor
    """`(batch,)`: how far the song is above A = 440 Hz, from −50 to 50 cents."""
    tuning_strength: Tensor
    """`(batch,)`: 1 if all peaks lie on the song's semitones, and about 0 if they lie anywhere."""


def trailing_sum(values: Tensor, count: int) -> Tensor:
    """Each step of `(batch, steps, dims)` plus the `count` − 1 before it. Padding comes after, so it never counts."""
    return nn.functional.pad(values, (0, 0, count - 1, 0)).unfold(1, count, 1).sum(3)


class PitchClasses(nn.Module):
    """A harmonic pitch class profile (HPCP): spectral peaks, placed between the bins and folded into one octave.

    Power is first summed over four frames, which favours held notes over drums. A peak of height a over a local mean e
    weighs max(0, a − e) / √e. The tuning is the circular mean of the peaks' positions within their semitones.
    A peak that is d semitones off a note of that tuning adds its weight × cos(πd) to the note's class.
    """

    envelope: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.framing = Framing(SIZE, HIGHEST)
        frequencies = self.framing.frequencies[FIRST_BIN:]
        near = ((frequencies[:, None] - frequencies[1:-1]).abs() < ENVELOPE_HZ).float()
        self.register_buffer("envelope", near / near.sum(0), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Chroma:
        """`(batch, samples)`, at the common loudness and zero past `lengths`."""
        power = self.framing(waveforms, lengths)
        magnitude = trailing_sum(power.values[..., FIRST_BIN:], SMOOTHING_FRAMES).sqrt()
        envelope = magnitude @ self.envelope
        weights = (peak_heights(magnitude) - envelope).relu() * envelope.rsqrt() * power.mask[..., None]

        levels, centres = magnitude.log(), self.framing.frequencies[FIRST_BIN + 1 : -1]
        offsets = vertex(levels[..., :-2], levels[..., 1:-1], levels[..., 2:])
        pitches = 69 + 12 * ((centres + offsets * self.framing.spacing) / 440).log2()
        tuning, tuning_strength = circular_mean(pitches.flatten(1), (weights * (centres > TUNING_FROM_HZ)).flatten(1))

        pitches = pitches - tuning[:, None, None]
        register = (torch.pi * ((pitches - MIDDLE_NOTE) / SEMITONES).clamp(-0.5, 0.5)).cos().square()
        shares = weights * register * (torch.pi * pitches).cos().abs()
        strengths = shares.new_zeros(*shares.shape[:2], 12).scatter_add(2, pitches.round().long() % 12, shares)
        return Chroma(Steps(strengths, power.lengths), 100 * tuning, tuning_strength)


def circular_mean(pitches: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Direction, from −0.5 to 0.5, and length of the weighted mean of exp(2πi × pitch) over each row."""
    angles = 2 * torch.pi * pitches.frac()
    real, imaginary = torch.linalg.vecdot(weights, angles.cos()) + 1e-6, torch.linalg.vecdot(weights, angles.sin())
    return torch.atan2(imaginary, real) / (2 * torch.pi), torch.hypot(real, imaginary) / (weights.sum(1) + 1e-2)
