"""Annotation by the votes of the nearest training songs (Sordo et al. 2011)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from collannot_torch.config import KnnSettings
from collannot_torch.inference import Potentials
from collannot_torch.model_files import Layout
from collannot_torch.models import distances
from collannot_torch.models.opinion import Opinion
from collannot_torch.models.projection import Projection
from collannot_torch.models.ridge import KernelRidge
from collannot_torch.streams import Streams

RANKED = 4096
"""Songs further down share the rest of Eq. 1's weight evenly, which moves no score by more than 1 / (4096 k)."""

PAIRS_AT_ONCE = 4_000_000
PARTS = {
    "pca": distances.euclidean,
    "timbre": distances.timbre,
    "tempo": distances.tempo,
    "semantic": distances.semantic,
}
PROBABILITY_STREAMS = ("semantic",)
LOGIT_STREAMS = ("msd_tags", "mtt_tags")
"""The pretrained backbone's tags."""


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
    """Where a song lies in the space of each part of the distance."""

    def __init__(self, layout: Layout, hybrid: bool, classifies: bool) -> None:
        super().__init__()
        self.semantic_streams = [name for name in layout if name in PROBABILITY_STREAMS + LOGIT_STREAMS]
        apart = ("mfcc_gaussian", "bpm", *self.semantic_streams)
        self.descriptor_streams = [
            name for name in layout if name not in apart and not name.startswith(("msd_", "mtt_"))
        ] or list(layout)
        self.classifiers = KernelRidge() if classifies and not self.semantic_streams else None
        has_semantic = bool(self.semantic_streams) or classifies
        supplied = {"timbre": "mfcc_gaussian" in layout, "tempo": "bpm" in layout, "semantic": has_semantic}
        self.parts = ["pca", *(part for part in supplied if hybrid and supplied[part])]
        self.projection = Projection()

    def forward(self, streams: Streams) -> list[Tensor]:
        """One `(batch, dims)` tensor for each of `parts`."""
        descriptors, probabilities, *others = self.measure(streams)
        if self.classifiers is not None:
            probabilities = self.classifiers([descriptors]).clamp(0, 1)
        return self.place(descriptors, probabilities, *others)

    def measure(self, streams: Streams) -> list[Tensor]:
        """What needs no fitting: descriptors, given probabilities (perhaps of no width), then timbre and tempo."""
        descriptors = torch.cat([streams[name].mean() for name in self.descriptor_streams], 1)
        probabilities = [
            steps._replace(values=steps.values.sigmoid()).mean() if name in LOGIT_STREAMS else steps.mean()
            for name, steps in streams.items()
            if name in self.semantic_streams
        ]
        timbre = [distances.divergence_terms(streams["mfcc_gaussian"])] if "timbre" in self.parts else []
        tempo = [streams["bpm"].mean()] if "tempo" in self.parts else []
        return [descriptors, torch.cat([descriptors[:, :0], *probabilities], 1), *timbre, *tempo]

    def place(self, descriptors: Tensor, probabilities: Tensor, *others: Tensor) -> list[Tensor]:
        """The probabilities are both the high-level descriptors of Table 1 and the space of the semantic distance."""
        reduced = self.projection(torch.cat([descriptors, probabilities], 1))
        return [reduced, *others, probabilities][: len(self.parts)]


class WeightedVote(nn.Module):
    weights: Tensor
    """`(parts,)`: the hybrid distance is this weighted sum."""
    present: Tensor
    known: Tensor
    """Both `(training songs, labels)`. A neighbour whose label is unknown abstains."""

    def __init__(self, settings: KnnSettings, layout: Layout, classifies: bool) -> None:
        super().__init__()
        self.settings = settings
        self.placement = Placement(layout, settings.distance == "hybrid", classifies)
        for name in ("weights", "present", "known", *self.placement.parts):
            self.register_buffer(name, torch.empty(0))

    def forward(self, streams: Streams) -> Opinion:
        ballots, size = self._ballots()
        batches = zip(*(place.split(size) for place in self.placement(streams)), strict=True)
        votes, affinity = torch.cat([self._poll(self._distance(batch), ballots) for batch in batches], 1)
        # Affinity, scaled far below one vote, settles ties: between labels, and for a label exactly at the threshold.
        margin = votes - self.settings.threshold + 1e-4 * affinity
        return Opinion(Potentials(affinity.logit(1e-7)), Potentials(margin))

    def held_out(self, rows: Tensor, groups: Tensor) -> Tensor:
        """The affinities of some training songs when their own groups rank last."""
        ballots, size = self._ballots()
        affinities = []
        for batch in rows.split(size):
            distance = self._distance([getattr(self, part)[batch] for part in self.placement.parts])
            affinities.append(self._poll(distance.masked_fill_(groups[batch, None] == groups, 1e30), ballots)[1])
        return torch.cat(affinities)

    def _ballots(self) -> tuple[Tensor, int]:
        """`present` beside `known`, and how many songs to compare with all of them at once."""
        return torch.cat([self.present, self.known], 1).float(), max(1, PAIRS_AT_ONCE // len(self.known))

    def _distance(self, places: Sequence[Tensor]) -> Tensor:
        parts = [
            PARTS[part](place, getattr(self, part)) for part, place in zip(self.placement.parts, places, strict=True)
        ]
        total = parts[0].mul_(self.weights[0])
        for part, weight in zip(parts[1:], self.weights[1:], strict=True):
            total += weight * part
        return total

    def _poll(self, distance: Tensor, ballots: Tensor) -> Tensor:
        """`(2, batch, labels)`: each label's share of the k nearest songs' votes, and of the weights of Eq. 1."""
        songs, neighbours = len(ballots), self.settings.neighbours
        order = nearest(distance, min(songs, RANKED))
        rank = torch.arange(1.0, songs + 1, device=order.device)
        weight = torch.where(rank <= neighbours, 1, rank**-2)  # Eq. 1
        far = weight[RANKED:].sum() / max(1, songs - RANKED)
        near = (weight[:RANKED] - far).expand_as(order).contiguous()
        weighted = embedding_bag(order, ballots, per_sample_weights=near, mode="sum") + far * ballots.sum(0)
        in_favour, cast = weighted.chunk(2, 1)
        affinity = in_favour / cast.clamp(min=1e-30)
        in_favour, cast = embedding_bag(order[:, :neighbours].contiguous(), ballots, mode="sum").chunk(2, 1)
        return torch.stack([torch.where(cast > 0, in_favour / cast.clamp(min=1), affinity), affinity])
