"""Find a model file and read what it says about itself. Importable without torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open

from collannot_torch.config import Config
from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.io.files import PACKAGE
from collannot_torch.labels.vocabulary import Vocabulary

FORMAT_VERSION = 1
"""Within one format, a stored setting that this release lacks is ignored, and one that the file lacks has its default.

So a change needs a new format if that would make a release read another's file wrongly.
"""

METADATA_KEY = "collannot"
READY_MADE = PACKAGE / "ready_made"


@dataclass(frozen=True)
class StreamShape:
    dims: int
    steps: int
    """Of the median training song."""


Layout = dict[str, StreamShape]
"""The streams that a model reads."""


@dataclass(frozen=True)
class Header:
    """All of a model but its tensors."""

    config: Config
    vocabulary: Vocabulary
    layout: Layout
    reads_audio: bool
    """False if the model was trained on features that this program cannot compute."""
    conflicts: tuple[tuple[int, int], ...] = ()
    """Places on the label axis that are never chosen together."""
    identity: str = ""
    """A hash of the rest and of the tensors."""

    @property
    def settings(self) -> FeatureSettings | None:
        return self.config.features if self.reads_audio else None

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self), "vocabulary": self.vocabulary.to_dict()})


def ready_made_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(READY_MADE.glob("*.safetensors"))}


def locate_model(name_or_file: str | Path) -> Path:
    """The file of a ready-made model, or the one that the user named."""
    ready_made = ready_made_models()
    path = ready_made.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise CollannotError(f"model {name_or_file} is neither a file nor one of: {', '.join(ready_made)}")
    return path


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
        return Header(
            msgspec.convert(stored["config"], Config),
            Vocabulary.from_dict(stored["vocabulary"]),
            {name: StreamShape(**shape) for name, shape in stored["layout"].items()},
            stored["reads_audio"],
            tuple((first, second) for first, second in stored["conflicts"]),
            stored["identity"],
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CollannotError(f"{path} is damaged: its description cannot be read ({error!r})") from error
