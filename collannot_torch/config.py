"""What to train, and how: configs and their settings. Importable without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta

from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import BackboneSettings, FeatureSettings
from collannot_torch.io.files import config_folder

LARGEST_CONFIG = 100_000
"""A file of more bytes than this is no config."""

Share = Annotated[float, Meta(ge=0.001, le=1)]
Statistic = Literal["mean", "change", "repetition", "covariance"]


@dataclass(frozen=True)
class GmmSettings:
    variance: Share = 0.95
    """The share of variance that the PCA of the beat vectors keeps."""
    components: Annotated[int, Meta(ge=1, le=256)] = 8
    covariance: Literal["diagonal", "full"] = "diagonal"
    iterations: Annotated[int, Meta(ge=1, le=10_000)] = 15
    alpha: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    """The weight of label pairs against single labels (Duan et al. 2008, Eq. 7)."""
    most_beats: Annotated[float, Meta(ge=0)] = 0.0
    """The most independent beats that a song counts as. `inf` is Eq. 5 as printed, and 0 lets training choose."""


@dataclass(frozen=True)
class CrfSettings:
    feature_edges: bool = False
    """Couplings depend on the song (Duan et al. 2008, Eq. 10) and not on the labels alone (Eq. 11)."""
    loss: Literal["marginal", "likelihood"] = "marginal"
    """The cross-entropy of each label's marginal, or the likelihood of the whole annotation (Eq. 8)."""
    steps: Annotated[int, Meta(ge=1, le=10_000_000)] = 120
    """The number of optimiser steps, rounded up to whole epochs, of which there are at least three."""
    batch_size: Annotated[int, Meta(ge=1, le=1_000_000)] = 512
    learning_rate: Annotated[float, Meta(ge=1e-6, le=10)] = 0.08
    edge_penalty: Annotated[float, Meta(ge=0, le=1e6)] = 3.0
    """The weight of the couplings' sum of squares."""
    reveal: Annotated[float, Meta(ge=0, le=0.9)] = 0.0
    """The share of categories given away in training, from which couplings learn to use known labels."""

    def epochs(self, songs: int) -> int:
        return max(3, -(-self.steps // -(-songs // self.batch_size)))


@dataclass(frozen=True)
class KnnSettings:
    variance: Share = 0.75
    neighbours: Annotated[int, Meta(ge=1, le=4096)] = 18
    threshold: Share = 0.2
    """The share of neighbours' votes that a label needs."""
    distance: Literal["euclidean", "hybrid"] = "euclidean"


@dataclass(frozen=True)
class KernelSettings:
    statistics: tuple[Statistic, ...] = ()
    """How a stream is summed up. If none is named, given features and beat vectors get all, and others their mean."""
    clip_steps: bool = False
    """Clip each step's outliers before the mean is taken, so that a song's stored summary no longer suffices."""
    landmarks: Annotated[int, Meta(ge=1, le=20_000)] = 2400
    """The most training songs that the model keeps to compare new songs with."""
    linear: bool = False
    """Fit a linear model in place of the Gaussian kernel. It keeps no training songs."""

    def statistics_of(self, steps: int, dims: int) -> list[Statistic]:
        """A stream that is short, or as wide as an embedding, gets only its mean."""
        return list(dict.fromkeys(("mean", *(self.statistics if steps >= 24 and dims <= 128 else ()))))


@dataclass(frozen=True)
class EndToEndSettings:
    networks: tuple[Literal["msd", "mtt"], ...] = ("msd", "mtt")
    """The pretrained networks to tune. `msd` alone takes about a third of the time."""
    epochs: Annotated[int, Meta(ge=1, le=10_000)] = 12
    batch_size: Annotated[int, Meta(ge=1, le=4096)] = 32
    """The number of songs in a step, over all processes."""
    patches: Annotated[int, Meta(ge=1, le=256)] = 4
    """How many of a song's patches one step hears."""
    learning_rate: Annotated[float, Meta(ge=1e-6, le=1)] = 3e-3
    """The learning rate of the front ends and the head."""
    backbone_rate: Annotated[float, Meta(ge=0, le=1)] = 5e-4
    """The learning rate of the pretrained networks, as a share of each tensor's root mean square."""
    tuned_layers: Annotated[int, Meta(ge=0)] | None = None
    """How many of a Hugging Face backbone's top layers learn. 0 freezes any encoder, and without it all learn."""


@dataclass(frozen=True)
class FineTuningSettings:
    """How the model named by `start` is trained further on labels that it already has."""

    epochs: Annotated[int, Meta(ge=1, le=10_000)] = 30
    batch_size: Annotated[int, Meta(ge=1, le=1_000_000)] = 32
    learning_rate: Annotated[float, Meta(ge=1e-7, le=1)] = 1e-3


@dataclass(frozen=True)
class Config:
    name: str
    features: FeatureSettings
    model: Literal["gmm", "crf", "knn", "kernel", "end-to-end", "custom"]
    """`custom` stands for a module of the user's own, which is handed to `Tagger` in Python."""
    streams: tuple[str, ...] = ()
    """The streams to learn from; all of them if none is named."""
    collective: bool = True
    """Model label pairs as well as single labels."""
    pair_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.1
    """The NormMI above which a pair is modelled."""
    decision: Literal["map", "expected-f", "threshold"] = "map"
    """Choose the most probable annotation, the one with the best expected F, or the labels above one half."""
    start: str = ""
    """A model to start from, by name or file. Its features replace the config's."""
    patience: Annotated[int, Meta(ge=0)] = 0
    """Stop after this many epochs without a lower validation loss, and keep the best epoch. 0 never stops early."""
    workers: Annotated[int, Meta(ge=0, le=256)] = 0
    """The number of processes that load batches."""
    trainer: dict[str, Any] = field(default_factory=dict)
    """Options of Lightning's `Trainer` for gradient training, such as `precision` or `max_epochs`."""
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    gmm: GmmSettings = field(default_factory=GmmSettings)
    crf: CrfSettings = field(default_factory=CrfSettings)
    knn: KnnSettings = field(default_factory=KnnSettings)
    kernel: KernelSettings = field(default_factory=KernelSettings)
    end_to_end: EndToEndSettings = field(default_factory=EndToEndSettings)
    fine_tuning: FineTuningSettings = field(default_factory=FineTuningSettings)


def load_config(name_or_file: str | Path, overrides: Sequence[str] = ()) -> Config:
    """A bundled config or a YAML file, changed by overrides such as `gmm.components=16`."""
    bundled = {path.stem: path for path in sorted(config_folder().glob("*.yaml"))}
    path = bundled.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise CollannotError(f"config {name_or_file} is neither a file nor one of: {', '.join(bundled)}")
    if path.stat().st_size > LARGEST_CONFIG:
        raise CollannotError(f"{path} is too large for a config, which is a few lines of YAML")
    settings = _parse(path.read_bytes(), str(path))
    if not isinstance(settings, dict):
        raise CollannotError(f"{path}: a config is a YAML mapping, such as `model: crf`")
    for override in overrides:
        _override(settings, override)
    config = build(Config, {"name": path.stem, **settings}, f"config {path.stem}")
    if not config.features.sets and not config.features.backbone:
        raise CollannotError(f"config {path.stem}: features: sets names no set of features, and there is no backbone")
    return config


def build[Settings](kind: type[Settings], value: Any, place: str) -> Settings:
    """Plain YAML or JSON values as the dataclass `kind`. An error starts with `place`, and names the setting."""
    try:
        return msgspec.convert(_as_people_write(msgspec.inspect.type_info(kind), value, place), kind, strict=False)
    except msgspec.ValidationError as error:
        raise CollannotError(f"{place}: {str(error).replace('$.', '')}") from error


def _as_people_write(kind: msgspec.inspect.Type, value: Any, place: str) -> Any:
    """Take one value for a list and a name for a backbone, and answer a misspelt name or choice with the right ones."""
    match kind, value:
        case msgspec.inspect.UnionType((msgspec.inspect.DataclassType(own), _)), str() if own is BackboneSettings:
            return {"name": value}
        case msgspec.inspect.UnionType(), dict():
            return _as_people_write(kind.types[0], value, place)
        case msgspec.inspect.VarTupleType(), _:
            items = value if isinstance(value, list | tuple) else [value]
            return [_as_people_write(kind.item_type, item, place) for item in items]
        case msgspec.inspect.LiteralType(), _ if value not in kind.values:
            raise CollannotError(f"{place} must be one of {', '.join(map(str, kind.values))}, not {value!r}")
        case msgspec.inspect.DataclassType(), dict():
            kinds = {field.name: field.type for field in kind.fields}
            for name in value.keys() - kinds:
                raise CollannotError(f"{place} has no setting {name!r}; it has {', '.join(kinds)}")
            return {name: _as_people_write(kinds[name], item, f"{place}: {name}") for name, item in value.items()}
    return value


def _override(settings: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise CollannotError(f"the setting {override}: write KEY=VALUE, such as gmm.components=16")
    *sections, name = key.strip().split(".")
    for section in sections:
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise CollannotError(f"the setting {override}: {section} has no settings inside it")
    settings[name] = _parse(value, f"the setting {override}")


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except RecursionError:
        raise CollannotError(f"{source} is nested too deeply") from None
    except yaml.YAMLError as error:
        raise CollannotError(f"{source} is not valid YAML: {error}") from error
