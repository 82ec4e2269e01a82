"""Which features a model works on. Importable without torch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

SAMPLE_RATE = 16_000
"""Above 8 kHz, collections differ by codec more than by music, and a model would learn that."""

FACTS = ("bpm", "beat_times", "key_scores")
"""Streams that are reported to the user as they are."""

FeatureSet = Literal["duan", "sordo", "key", "texture", "musicnn", "waveform"]


@dataclass(frozen=True)
class BackboneSettings:
    """A pretrained audio model that `transformers` can load."""

    name: str
    """The model's name on the Hugging Face Hub, or a local folder."""
    revision: str = "main"
    """A branch, tag or commit. Training pins it to a commit, or for a folder to a hash of its files."""
    layers: tuple[int, ...] = (-1,)
    """The hidden states to read. 0 is the input of the first layer, and -1 the output of the last."""
    sample_rate: Annotated[int, Meta(ge=8000, le=192_000)] | None = None
    """The rate at which the model listens. If it is not given, training takes it from the model's preprocessor."""
    window_seconds: Annotated[float, Meta(ge=0.5, le=600)] | None = None
    """How much the model hears at once. If it is not given, training takes the model's own length, or else 10 s."""


@dataclass(frozen=True)
class FeatureSettings:
    sets: tuple[FeatureSet, ...] = ()
    section_seconds: Annotated[float, Meta(ge=3, le=600)] = 240.0
    """A song is analysed in sections of this length. Its last or only section may be up to half as long again."""
    backbone: BackboneSettings | None = None
    """A frozen model whose streams, named `backbone_*`, stand beside those of `sets`."""

    @property
    def sample_rate(self) -> int:
        """The rate at which files are decoded. The extractor resamples for the parts that listen at a lower one."""
        return max(SAMPLE_RATE, (self.backbone and self.backbone.sample_rate) or 0)
