"""Describe music in words that are chosen together."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collannot_torch.errors import CollannotError
    from collannot_torch.inference import CRF, Decoder, Evidence, MeanField, Potentials
    from collannot_torch.library import Library
    from collannot_torch.tagger import Tagger
    from collannot_torch.vocabulary import Category, Vocabulary

__all__ = [
    "CRF",
    "Category",
    "CollannotError",
    "Decoder",
    "Evidence",
    "Library",
    "MeanField",
    "Potentials",
    "Tagger",
    "Vocabulary",
]

# Imported on first use, so that commands which need no torch do not wait for it.
_HOMES = {
    "CRF": "inference",
    "Category": "vocabulary",
    "CollannotError": "errors",
    "Decoder": "inference",
    "Evidence": "inference",
    "Library": "library",
    "MeanField": "inference",
    "Potentials": "inference",
    "Tagger": "tagger",
    "Vocabulary": "vocabulary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
