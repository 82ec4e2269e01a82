"""Which features a model works on. Importable without torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from collannot_torch.io.schema import Between

SAMPLE_RATE = 16_000
"""Above 8 kHz, collections differ by codec more than by music, and a model would learn that."""

FACTS = ("bpm", "beat_times", "key_scores")
"""Streams that are reported to the user as they are."""

FeatureSet = Literal["duan", "sordo", "key", "texture", "musicnn", "waveform"]


@dataclass(frozen=True)
class FeatureSettings:
    sets: tuple[FeatureSet, ...]
    section_seconds: Annotated[float, Between(3, 600)] = 240.0
    """A song is analysed in sections of this length. Its last or only section may be up to half as long again."""
