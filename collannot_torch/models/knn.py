"""Annotation by the votes of the nearest training songs (Sordo et al. 2011)."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones import CLASSIFIER_LOGITS, CLASSIFIER_PREFIXES
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.inference import Potentials
from collannot_torch.inference.decision import Output
from collannot_torch.models.distances import DISTANCES, divergence_terms
from collannot_torch.models.header import Header, Layout
from collannot_torch.models.kernel import KernelRidge
from collannot_torch.models.layers import Projection, VectorModel

Places = dict[str, Tensor]
"""A `(songs, dims)` tensor for each part of the distance."""

RANKED = 4096
"""Songs further down share the rest of Eq. 1's weight evenly, which moves no score by more than 1 / (4096 k)."""

PAIRS_AT_ONCE = 4_000_000

TIE_BREAK = 1e-4
"""Affinity, scaled far below one vote, settles ties: between labels, and for a label exactly at the threshold."""


def nearest(distance: Tensor, count: int) -> Tensor:
    """The columns of each row's `count` smallest values, in order.

    They lie in the `count` bundles of columns with the smallest minima, so most columns are never ranked.
    """
    size = math.isqrt(distance.shape[1] // count)
    bundles = pad(distance, (0, -distance.shape[1] % size), value=torch.inf).unflatten(1, (size, -1))
    best = bundles.amin(1).topk(count, largest=False, sorted=False).indices
    columns = (best[:, None] + bundles.shape[2] * torch.arange(size, device=best.device)[:, None]).flatten(1)
    return columns.gather(1, bundles.flatten(1).gather(1, columns).topk(count, largest=False).indices)


class Placement(nn.Module):
    """Where a song lies in the space of each part of the distance. `parts` holds their widths.

    Classifiers' probabilities are both the high-level descriptors of Table 1 and the space of the semantic part.
    Where our own features hold none, the model learns classifiers from the training labels.
    """

    def __init__(self, header: Header) -> None:
        super().__init__()
        layout, self.labels = header.layout, len(header.vocabulary)
        self.semantic_streams = [name for name in layout if name in ("semantic", *CLASSIFIER_LOGITS)]
        apart = ("mfcc_gaussian", "bpm", "semantic")
        described = [name for name in layout if name not in apart and not name.startswith(CLASSIFIER_PREFIXES)]
        self.descriptor_streams = described or list(layout)
        descriptors = sum(layout[name].dims for name in self.descriptor_streams)
        semantic = sum(layout[name].dims for name in self.semantic_streams)
        self.classifiers = None
        if header.reads_audio and self.labels and not semantic:
            self.classifiers = KernelRidge([descriptors], self.labels, header.sizes["landmarks"]).requires_grad_(False)
            semantic = self.labels
        self.projection = Projection(descriptors + semantic, header.sizes["components"])
        self.parts = {"pca": header.sizes["components"]}
        if header.config.knn.distance == "hybrid":
            _check_widths(layout)
            timbre = 2 * layout["mfcc_gaussian"].dims + 2 if "mfcc_gaussian" in layout else 0
            widths = {"timbre": timbre, "tempo": int("bpm" in layout), "semantic": semantic}
            self.parts |= {part: width for part, width in widths.items() if width}

    def forward(self, streams: Streams) -> Places:
        measured = self.measure(streams)
        if self.classifiers is not None:
            measured["semantic"] = self.classifiers(measured["descriptors"]).clamp(0, 1)
        return self.place(measured)

    def measure(self, streams: Streams) -> dict[str, Tensor]:
        """The descriptors, and those places that need no fitting."""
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


class WeightedVote(VectorModel):
    """Holds the training songs' places, in a buffer named after each part of the distance, and their `votes`.

    A song votes with its labels and values, and abstains where they are not `known`.
    """

    weights: Tensor
    """The distance is the sum of its parts under these weights."""
    known: Tensor

    def __init__(self, header: Header) -> None:
        super().__init__()
        self.settings, self.placement = header.config.knn, Placement(header)
        songs, outputs = header.sizes["songs"], len(header.vocabulary) + len(header.vocabulary.values)
        self.votes = nn.Parameter(torch.zeros(songs, outputs))
        self.register_buffer("known", torch.ones(songs, outputs, dtype=torch.bool))
        self.register_buffer("weights", torch.ones(len(self.placement.parts)))
        for part, width in self.placement.parts.items():
            self.register_buffer(part, torch.zeros(songs, width, dtype=torch.double if part == "timbre" else None))

    def encode(self, streams: Streams) -> Tensor:
        return self.poll(distance for _, distance in self._distances(self.placement(streams)))

    def held_out(self, rows: Tensor, groups: Tensor) -> Tensor:
        """What `encode` gives for some training songs when their own groups rank last."""
        distances = self._distances({part: self.get_buffer(part)[rows] for part in self.placement.parts})
        return self.poll(far.masked_fill_(groups[rows[batch], None] == groups, 1e30) for batch, far in distances)

    def poll(self, distances: Iterator[Tensor]) -> Tensor:
        """Each label's affinity (Eq. 1) and each value's mean under the same weights, then those of the k nearest."""
        columns, neighbours = torch.cat([self.votes * self.known, self.known], 1), self.settings.neighbours
        rank = torch.arange(1.0, len(columns) + 1, device=columns.device)
        weights = torch.where(rank <= neighbours, 1, rank**-2)  # Eq. 1
        far_weight = weights[RANKED:].sum() / max(1, len(columns) - RANKED)
        weights, far_tally = weights[:RANKED] - far_weight, far_weight * columns.sum(0)
        polls = []
        for distance in distances:
            order = nearest(distance, len(weights))
            tally = embedding_bag(order, columns, per_sample_weights=weights.expand_as(order).contiguous(), mode="sum")
            in_favour, cast = (tally + far_tally).chunk(2, 1)
            affinity = in_favour / cast.clamp(min=1e-30)
            in_favour, cast = embedding_bag(order[:, :neighbours].contiguous(), columns, mode="sum").chunk(2, 1)
            polls.append(torch.cat([affinity, torch.where(cast > 0, in_favour / cast.clamp(min=1), affinity)], 1))
        return torch.cat(polls)

    def read_out(self, vectors: Tensor) -> Output:
        labels, (affinity, shares) = self.placement.labels, vectors.chunk(2, 1)
        margin = (shares - self.settings.threshold + TIE_BREAK * affinity)[:, :labels]
        log_odds = affinity[:, :labels].clamp(1e-12, 1 - 1e-7).logit()
        return Output(Potentials(log_odds), affinity[:, labels:], Potentials(margin))

    def _distances(self, places: Places) -> Iterator[tuple[slice, Tensor]]:
        """A few of the songs at a time, and how far they are from all training songs."""
        size = max(1, PAIRS_AT_ONCE // len(self.known))
        for number, pieces in enumerate(zip(*(place.detach().split(size) for place in places.values()), strict=True)):
            parts = zip(places, pieces, strict=True)
            first, *others = (DISTANCES[part](piece, self.get_buffer(part)) for part, piece in parts)
            total = first.mul_(self.weights[0])
            for distance, weight in zip(others, self.weights[1:], strict=True):
                total.addcmul_(distance, weight)
            yield slice(number * size, (number + 1) * size), total


def columns_of(measured: dict[str, Tensor]) -> Tensor:
    """What the PCA reduces."""
    return torch.cat([measured[name] for name in ("descriptors", "semantic") if name in measured], 1)


def _probabilities(name: str, steps: Steps) -> Tensor:
    return (Steps(steps.values.sigmoid(), steps.lengths) if name in CLASSIFIER_LOGITS else steps).mean()


def _check_widths(layout: Layout) -> None:
    if "bpm" in layout and (width := layout["bpm"].dims) != 1:
        raise CollannotError(f"the stream bpm has {width} values per step, and a tempo is one")
    width = layout["mfcc_gaussian"].dims if "mfcc_gaussian" in layout else 0
    if width != math.isqrt(width) * (math.isqrt(width) + 1):
        raise CollannotError(f"the stream mfcc_gaussian has {width} values per step, not n means and n × n covariances")
