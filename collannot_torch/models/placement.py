"""Where a song lies in the space of each part of Sordo's distance."""

import math

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.models.distances import divergence_terms
from collannot_torch.models.header import Layout
from collannot_torch.models.projection import Projection
from collannot_torch.models.ridge import KernelRidge

Places = dict[str, Tensor]
"""A `(songs, dims)` tensor for each part of the distance."""

BACKBONE_PREFIXES = ("msd_", "mtt_")
BACKBONE_TAGS = ("msd_tags", "mtt_tags")
"""Logits. The user's own stream `semantic` holds probabilities."""


class Placement(nn.Module):
    """Classifiers' probabilities are both the high-level descriptors of Table 1 and the space of the semantic part.

    Where the features hold none, `classifies` has the model learn its own from the training labels.
    """

    def __init__(self, layout: Layout, hybrid: bool, classifies: bool) -> None:
        super().__init__()
        self.semantic_streams = [name for name in layout if name in ("semantic", *BACKBONE_TAGS)]
        apart = ("mfcc_gaussian", "bpm", "semantic")
        described = [name for name in layout if name not in apart and not name.startswith(BACKBONE_PREFIXES)]
        self.descriptor_streams = described or list(layout)
        self.classifiers = KernelRidge() if classifies and not self.semantic_streams else None
        self.projection = Projection()
        supplied = {
            "timbre": "mfcc_gaussian" in layout,
            "tempo": "bpm" in layout,
            "semantic": bool(self.semantic_streams) or classifies,
        }
        self.parts = ["pca", *(part for part in supplied if hybrid and supplied[part])]
        _check_widths(layout, self.parts)

    def forward(self, streams: Streams) -> Places:
        measured = self.measure(streams)
        if self.classifiers is not None:
            measured["semantic"] = self.classifiers([measured["descriptors"]]).clamp(0, 1)
        return self.place(measured)

    def measure(self, streams: Streams) -> dict[str, Tensor]:
        """All that needs no fitting."""
        measured = {"descriptors": torch.cat([streams[name].mean() for name in self.descriptor_streams], 1)}
        if self.semantic_streams:
            measured["semantic"] = torch.cat([_probabilities(name, streams[name]) for name in self.semantic_streams], 1)
        if "timbre" in self.parts:
            measured["timbre"] = divergence_terms(streams["mfcc_gaussian"])
        if "tempo" in self.parts:
            tempi = streams["bpm"]
            measured["tempo"] = tempi.values.where(tempi.mask[..., None], torch.nan).nanmedian(1).values
        return measured

    def place(self, measured: dict[str, Tensor]) -> Places:
        places = measured | {"pca": self.projection(columns_of(measured))}
        return {part: places[part] for part in self.parts}


def columns_of(measured: dict[str, Tensor]) -> Tensor:
    """What the PCA reduces."""
    return torch.cat([measured[name] for name in ("descriptors", "semantic") if name in measured], 1)


def _probabilities(name: str, steps: Steps) -> Tensor:
    return (Steps(steps.values.sigmoid(), steps.lengths) if name in BACKBONE_TAGS else steps).mean()


def _check_widths(layout: Layout, parts: list[str]) -> None:
    if "tempo" in parts and (width := layout["bpm"].dims) != 1:
        raise CollannotError(f"the stream bpm has {width} values per step, and a tempo is one")
    if "timbre" in parts and (width := layout["mfcc_gaussian"].dims) != math.isqrt(width) * (math.isqrt(width) + 1):
        raise CollannotError(f"the stream mfcc_gaussian has {width} values per step, not n means and n × n covariances")
