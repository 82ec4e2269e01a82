"""Sounds whose descriptors are known, and a way to read those by name."""

from collections.abc import Sequence

import torch
from torch import Tensor

from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from collannot_torch.features.sordo import COLUMNS
from tests.features.checks import run

EXTRACTOR = FeatureExtractor(FeatureSettings(("sordo",)))


def describe(waveform: Tensor) -> dict[str, float]:
    return dict(zip(COLUMNS, run(EXTRACTOR, waveform)[0]["descriptors"][0].tolist(), strict=True))


def sines(*frequencies: float, seconds: float = 4.0) -> Tensor:
    time = torch.arange(round(seconds * SAMPLE_RATE), dtype=torch.float64) / SAMPLE_RATE
    return sum(torch.sin(2 * torch.pi * frequency * time) for frequency in frequencies).float()


def chord(notes: Sequence[float], seconds: float = 4.0) -> Tensor:
    """MIDI notes, each with four partials."""
    fundamentals = [440 * 2 ** ((note - 69) / 12) for note in notes]
    return sum(sines(*(k * frequency for frequency in fundamentals), seconds=seconds) / k for k in range(1, 5))


def noise(seconds: float = 4.0) -> Tensor:
    return torch.randn(round(seconds * SAMPLE_RATE))
