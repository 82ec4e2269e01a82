"""Sounds whose texture is known."""

import torch
from torch import Tensor, nn

from collannot_torch.features.loudness import normalise_loudness
from collannot_torch.features.settings import SAMPLE_RATE

TIME = torch.arange(10 * SAMPLE_RATE, dtype=torch.float64) / SAMPLE_RATE


def tone(semitones: Tensor | float, harmonics: int = 6) -> Tensor:
    """A harmonic tone at a pitch above 220 Hz that may change with `TIME`."""
    phase = 2 * torch.pi * (220 * 2 ** (semitones / 12) * torch.ones_like(TIME)).cumsum(0) / SAMPLE_RATE
    return sum(torch.sin(k * phase) / k for k in range(1, harmonics + 1))


def chord(*semitones: float) -> Tensor:
    return sum(tone(note, harmonics=1) for note in semitones)


def noise() -> Tensor:
    return torch.randn(len(TIME), generator=torch.Generator().manual_seed(0))


def hits(*places: float, period: float) -> Tensor:
    """Bursts of noise at `places`, in periods, of each `period` seconds."""
    return noise() * sum((-60 * ((TIME - place * period) % period)).exp() for place in places)


def analyse(module: nn.Module, waveform: Tensor):
    lengths = torch.tensor([len(waveform)])
    return module(normalise_loudness(waveform.float()[None], lengths), lengths)
