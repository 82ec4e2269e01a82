"""Find a pretrained model on the Hugging Face Hub or in a folder, pin its revision, and load it."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from collannot_torch.errors import CollannotError, UntrustedCodeError
from collannot_torch.features.settings import SAMPLE_RATE, BackboneSettings, FeatureSettings, TrustedBackbone
from collannot_torch.io.imports import require

WINDOW_SECONDS = 10.0
"""For a model that takes any length. The time that attention takes grows with the square of it."""

FOLDER = "sha256:"
"""Starts the revision of a local folder."""


def pinned(settings: FeatureSettings) -> FeatureSettings:
    """The settings with nothing left open, so that they mean the same features on any later day.

    The backbone's revision becomes a commit, or a hash of its folder, and it gets its sample rate and its window.
    """
    if (backbone := settings.backbone) is None:
        return settings
    rate, seconds = backbone.sample_rate, backbone.window_seconds
    if backbone.name is not None:
        backbone = _with_fixed_revision(backbone, backbone.name)
        if not (rate and seconds):
            preprocessor = load_pretrained("AutoFeatureExtractor", backbone)
            rate, seconds = rate or preprocessor.sampling_rate, seconds or own_seconds(preprocessor)
    backbone = replace(backbone, sample_rate=rate or SAMPLE_RATE, window_seconds=seconds or WINDOW_SECONDS)
    return replace(settings, backbone=backbone)


def own_seconds(preprocessor: Any) -> float | None:
    """The length to which a preprocessor pads or cuts all audio, as those of Whisper, CLAP and AST do."""
    if hasattr(preprocessor, "num_mel_bins") and hasattr(preprocessor, "max_length"):
        return preprocessor.max_length / 100 + 0.015  # Kaldi's frames: 25 ms long, and 10 ms apart.
    return getattr(preprocessor, "chunk_length", None) or getattr(preprocessor, "max_length_s", None)


def load_pretrained(kind: str, backbone: BackboneSettings, **options: Any) -> Any:
    """The backbone as the class `kind` of `transformers`. Its own code runs only if it is a `TrustedBackbone`."""
    if (name := backbone.name) is None:
        raise CollannotError("the backbone has no `name`; only `end-to-end` with an encoder of your own does without")
    with _explained(backbone):
        import transformers

        if not backbone.revision.startswith(FOLDER):
            options["revision"] = backbone.revision
        elif not Path(name).is_dir():
            raise CollannotError(f"the backbone's folder {name} is not there")
        elif kind == "AutoModel" and _hash_folder(Path(name)) != backbone.revision:
            raise CollannotError(f"the files in {name} have changed since they were pinned as the backbone")
        trusted = isinstance(backbone, TrustedBackbone)
        return getattr(transformers, kind).from_pretrained(name, trust_remote_code=trusted, **options)


def _with_fixed_revision(backbone: BackboneSettings, name: str) -> BackboneSettings:
    if re.fullmatch(f"[0-9a-f]{{40}}|{FOLDER}.*", backbone.revision):
        return backbone
    if (folder := Path(name).expanduser()).is_dir():
        return replace(backbone, name=str(folder.resolve()), revision=_hash_folder(folder))
    if folder.is_absolute() or name.startswith("."):
        raise CollannotError(f"the backbone's folder {name} is not there")
    with _explained(backbone):
        from huggingface_hub import hf_hub_download

        # The Hub's cache keeps each file in a folder that is named after its commit.
        return replace(
            backbone, revision=Path(hf_hub_download(name, "config.json", revision=backbone.revision)).parent.name
        )


def _hash_folder(folder: Path) -> str:
    """Of the files that make a model, so that notes or trained taggers may lie beside them."""
    digest = hashlib.sha256()
    for pattern in ("*config.json", "*.py", "model*.safetensors", "pytorch_model*.bin"):
        for path in sorted(folder.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return FOLDER + digest.hexdigest()


@contextmanager
def _explained(backbone: BackboneSettings) -> Iterator[None]:
    """Say what went wrong first. The libraries wrap each failed download in the same advice about being offline."""
    require("backbones", "a backbone from Hugging Face", "transformers")
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # It would list the weights of every decoder and head that an encoder does without.
    logging.disable_progress_bar()
    try:
        yield
    except CollannotError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UntrustedCodeError(
                f"the backbone {backbone.name} runs code of its own, which was not allowed"
            ) from error
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise CollannotError(f"cannot load the backbone {backbone.name}: {type(cause).__name__}: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
