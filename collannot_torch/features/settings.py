"""Which features a model works on. Importable without torch."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from msgspec import Meta

SAMPLE_RATE = 16_000
"""Above 8 kHz, collections differ by codec more than by music, and a model would learn that."""

FACTS = ("bpm", "beat_times", "key_scores", "tempo", "beat_counts", "tonality", "singing_logit")
"""Streams that are reported or applied as they are, and that no model learns from."""

FeatureSet = Literal[
    "duan", "sordo", "key", "texture", "pulse", "tonality", "singing", "fingerprint", "musicnn", "waveform"
]


@dataclass(frozen=True)
class BackboneSettings:
    """A pretrained audio model that `transformers` can load, or how the user's own encoder listens."""

    name: str | None = None
    """The model's name on the Hugging Face Hub, or a local folder. A module that is passed in from Python has none."""
    revision: str = "main"
    """A branch, tag or commit. Training pins it to a commit, or for a folder to a hash of its files."""
    layers: tuple[int, ...] = (-1,)
    """The hidden states to read. 0 is the input of the first layer, and -1 the output of the last."""
    sample_rate: Annotated[int, Meta(ge=SAMPLE_RATE, le=192_000)] | None = None
    """The rate at which the model listens. If it is not given, training takes it from the model's preprocessor."""
    window_seconds: Annotated[float, Meta(ge=0.5, le=600)] | None = None
    """How much the model hears at once. If it is not given, training takes the model's own length, or else 10 s."""

    @property
    def window_samples(self) -> int:
        if self.sample_rate is None or self.window_seconds is None:
            raise ValueError("the backbone's settings have not been through `pinned`")
        return round(self.sample_rate * self.window_seconds)


class TrustedBackbone(BackboneSettings):
    """A backbone whose own Python code may run. The trust is a type and no field, so no file can store or grant it."""


@dataclass(frozen=True)
class FeatureSettings:
    sets: tuple[FeatureSet, ...] = ()
    section_seconds: Annotated[float, Meta(ge=3, le=600)] = 240.0
    """A song is analysed in sections of this length. Its last or only section may be up to half as long again."""
    listen_seconds: Annotated[float, Meta(ge=10)] | None = None
    """Of a longer song only this much is heard, in sections spread evenly over it. Without it, all is heard."""
    backbone: BackboneSettings | None = None
    """Frozen, it adds streams named `backbone_*`. With the set `waveform` it is the model's encoder, and may learn."""

    @property
    def sample_rate(self) -> int:
        """The rate at which files are decoded. The extractor resamples for the sets, which listen at `SAMPLE_RATE`."""
        return (self.backbone and self.backbone.sample_rate) or SAMPLE_RATE

    def trusting(self, trust_remote_code: bool = True) -> "FeatureSettings":
        """The same settings, under which the backbone's own code may run if `trust_remote_code` is set."""
        if not (trust_remote_code and self.backbone):
            return self
        return replace(self, backbone=TrustedBackbone(**vars(self.backbone)))
