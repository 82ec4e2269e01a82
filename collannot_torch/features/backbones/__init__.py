"""Pretrained networks: musicnn, and any audio model that `transformers` can load."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones.hub import pinned
from collannot_torch.features.settings import BackboneSettings

if TYPE_CHECKING:
    from torch import nn

__all__ = ["CLASSIFIER_LOGITS", "CLASSIFIER_PREFIXES", "build_encoder", "limit_tuning", "pinned"]

CLASSIFIER_PREFIXES = ("msd_", "mtt_")
"""These start the names of the streams of networks that were pretrained to tag music."""
CLASSIFIER_LOGITS = tuple(f"{prefix}tags" for prefix in CLASSIFIER_PREFIXES)


def build_encoder(backbone: BackboneSettings | None, networks: Sequence[str], *, pretrained: bool) -> "nn.Module":
    """A module from `(windows, samples)` to `(windows, dims)` that can be tuned: the backbone, or else musicnn.

    Without `pretrained`, musicnn needs no download and waits for the weights of a model file.
    """
    if backbone is not None:
        from collannot_torch.features.backbones.hugging_face import HuggingFaceEncoder

        return HuggingFaceEncoder(backbone)
    from collannot_torch.features.backbones.musicnn.encoder import MusicnnEncoder

    return MusicnnEncoder(networks, pretrained=pretrained)


def limit_tuning(encoder: "nn.Module", layers: int | None) -> None:
    """Let only so many of an encoder's top layers learn. None leaves it as it is, and 0 freezes it."""
    if layers and not hasattr(encoder, "tune_top"):
        raise CollannotError("only the layers of a Hugging Face backbone can be counted: set tuned_layers to 0 or null")
    if layers:
        encoder.tune_top(layers)  # type: ignore[operator]
    elif layers == 0:
        encoder.requires_grad_(False)
