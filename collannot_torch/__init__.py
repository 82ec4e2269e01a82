"""Describe music in words that are chosen together."""

from typing import TYPE_CHECKING

from collannot_torch.io.imports import lazy_exports

if TYPE_CHECKING:
    from collannot_torch.errors import CollannotError
    from collannot_torch.inference import CRF, Decoder, Evidence, MeanField, Potentials
    from collannot_torch.labels.vocabulary import Category, Vocabulary
    from collannot_torch.library import Library
    from collannot_torch.tagger import Tagger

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
    "Category": "labels.vocabulary",
    "CollannotError": "errors",
    "Decoder": "inference",
    "Evidence": "inference",
    "Library": "library",
    "MeanField": "inference",
    "Potentials": "inference",
    "Tagger": "tagger",
    "Vocabulary": "labels.vocabulary",
}
__getattr__ = lazy_exports(__name__, _HOMES)
