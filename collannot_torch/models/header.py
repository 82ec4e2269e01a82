"""Find a model file and read what it says about itself. Importable without torch."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
from safetensors import SafetensorError, safe_open

from collannot_torch.config import Config
from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.io.files import PACKAGE
from collannot_torch.labels.vocabulary import Vocabulary

FORMAT_VERSION = 2
"""Within one format, a stored setting that this release lacks is ignored, and one that the file lacks has its default.

So a change needs a new format if that would make a release read another's file wrongly.
"""

METADATA_KEY = "collannot"
READY_MADE = PACKAGE / "ready_made"


@dataclass(frozen=True)
class StreamShape:
    dims: int
    steps: int
    """The number of steps of the median training song."""


Layout = dict[str, StreamShape]
"""The streams that a model reads."""


@dataclass(frozen=True)
class Veto:
    """A label that a part of a song rules out, as singing rules out Instrumental, though the song's mean hides it."""

    place: int
    """The label's place on the label axis."""
    stream: Literal["singing_logit"]
    """The stream that holds, for each section, the log-odds of what rules the label out."""
    floor: float
    """Lower log-odds count as this, so that differences between sections that all lack the cause are no evidence."""


@dataclass(frozen=True)
class Header:
    """All of a model but the values of its tensors."""

    config: Config
    vocabulary: Vocabulary
    layout: Layout
    reads_audio: bool
    """False if the model was trained on features that this program cannot compute."""
    conflicts: tuple[tuple[int, int], ...] = ()
    """Places on the label axis that are never chosen together."""
    sizes: dict[str, int] = field(default_factory=dict)
    """What the data decided of the tensors' shapes, such as the number of `edges`, `landmarks` or `components`."""
    feature_versions: dict[str, int] = field(default_factory=dict)
    """The version of each feature set that the model was trained on. A set that is not named had version 1."""
    base: "Header | None" = None
    """The model that this one extends. Its categories and values come first in the vocabulary."""
    identity: str = ""
    """A hash of the file that this header was read from."""
    vetoes: tuple[Veto, ...] = ()

    @property
    def settings(self) -> FeatureSettings | None:
        return self.config.features if self.reads_audio else None

    @property
    def summaries_suffice(self) -> bool:
        """Whether the model reads only the mean of each stream, so that it can tag a song from its stored summary."""
        kernel = self.config.kernel
        reads_means = all(len(kernel.statistics_of(shape.steps, shape.dims)) == 1 for shape in self.layout.values())
        own = self.config.model == "kernel" and reads_means and not kernel.clip_steps
        return own and (self.base is None or self.base.summaries_suffice)

    def check_features(self, settings: FeatureSettings | None, versions: dict[str, int], source: str) -> None:
        """Refuse features of another version or backbone than the model's, whose streams may have the same shapes."""
        if self.settings is None or settings is None:
            return
        for name, version in versions.items():
            if (own := self.feature_versions.get(name, 1)) != version:
                raise CollannotError(f"{source} has version {version} of the {name} features, and the model {own}")
        ours, theirs = self.settings.backbone, settings.backbone
        if ours is None or theirs is None:
            return
        as_samples = "waveform" in self.settings.sets
        for name in ("sample_rate", "window_seconds") if as_samples else ("revision", "window_seconds"):
            if (found := getattr(theirs, name)) != (needed := getattr(ours, name)):
                raise CollannotError(
                    f"{source} comes from the backbone {theirs.name} with the {name} {found}, "
                    f"and the model needs {ours.name} with {needed}"
                )

    def to_dict(self) -> dict[str, Any]:
        nested = {"vocabulary": self.vocabulary.to_dict(), "base": self.base and self.base.to_dict()}
        return {"format": FORMAT_VERSION, **asdict(self), **nested}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Header":
        config = msgspec.convert(stored["config"], Config)
        if stored["format"] == 1:
            config = replace(config, kernel=replace(config.kernel, clip_steps=True))
        return cls(
            config,
            Vocabulary.from_dict(stored["vocabulary"]),
            msgspec.convert(stored["layout"], Layout),
            stored["reads_audio"],
            tuple((first, second) for first, second in stored["conflicts"]),
            msgspec.convert(stored.get("sizes", {}), dict[str, int]),
            msgspec.convert(stored.get("feature_versions", {}), dict[str, int]),
            cls.from_dict(stored["base"]) if stored.get("base") else None,
            stored["identity"],
            msgspec.convert(stored.get("vetoes", ()), tuple[Veto, ...]),
        )


def ready_made_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(READY_MADE.glob("*.safetensors"))}


def locate_model(name_or_file: str | Path) -> Path:
    """The file of a ready-made model, or the one that the user named."""
    ready_made = ready_made_models()
    path = ready_made.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise CollannotError(f"model {name_or_file} is neither a file nor one of: {', '.join(ready_made)}")
    return path


def features_for(config: Config, trust_remote_code: bool = False) -> FeatureSettings | None:
    """How songs are analysed to train a config: as the model that it starts from needs them, if it names one."""
    settings = read_header(locate_model(config.start)).settings if config.start else config.features
    return settings and settings.trusting(trust_remote_code)


def read_header(path: Path) -> Header:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise CollannotError(f"{path} is cut short or is no model file ({error})") from error
    if METADATA_KEY not in metadata:
        raise CollannotError(f"{path} is a safetensors file, but not a collannot model")
    try:
        stored = json.loads(metadata[METADATA_KEY])
        if stored["format"] > FORMAT_VERSION:
            raise CollannotError(
                f"{path} has format {stored['format']} and this release reads up to {FORMAT_VERSION}: upgrade collannot"
            )
        return Header.from_dict(stored)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise CollannotError(f"{path} is damaged: its description cannot be read ({error!r})") from error
