"""Annotation by the votes of the nearest training songs (Sordo et al. 2011)."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from collannot_torch.config import KnnSettings
from collannot_torch.features.streams import Streams
from collannot_torch.inference import Potentials
from collannot_torch.models.distances import DISTANCES
from collannot_torch.models.header import Layout
from collannot_torch.models.opinion import Opinion
from collannot_torch.models.placement import Placement, Places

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


class Electorate:
    """The training songs as voters. A song abstains on a label that is unknown for it."""

    def __init__(self, present: Tensor, known: Tensor, neighbours: int) -> None:
        self.neighbours = neighbours
        self.ballots = torch.cat([present, known], 1).float()
        rank = torch.arange(1.0, len(present) + 1, device=present.device)
        weights = torch.where(rank <= neighbours, 1, rank**-2)  # Eq. 1
        far_weight = weights[RANKED:].sum() / max(1, len(present) - RANKED)
        self.near_weights, self.far_tally = weights[:RANKED] - far_weight, far_weight * self.ballots.sum(0)

    def poll(self, distance: Tensor) -> tuple[Tensor, Tensor]:
        """Each label's share `(batch, labels)` of the k nearest songs' votes, and of the weights of Eq. 1."""
        order = nearest(distance, len(self.near_weights))
        weights = self.near_weights.expand_as(order).contiguous()
        tally = embedding_bag(order, self.ballots, per_sample_weights=weights, mode="sum") + self.far_tally
        in_favour, cast = tally.chunk(2, 1)
        affinity = in_favour / cast.clamp(min=1e-30)
        in_favour, cast = embedding_bag(order[:, : self.neighbours].contiguous(), self.ballots, mode="sum").chunk(2, 1)
        return torch.where(cast > 0, in_favour / cast.clamp(min=1), affinity), affinity


class WeightedVote(nn.Module):
    """Holds the training songs' labels, and their places in a buffer named after each part of the distance."""

    weights: Tensor
    """`(parts,)`: the distance is this weighted sum."""
    present: Tensor
    known: Tensor
    """Both `(training songs, labels)`."""

    def __init__(self, settings: KnnSettings, layout: Layout, classifies: bool) -> None:
        super().__init__()
        self.settings = settings
        self.placement = Placement(layout, settings.distance == "hybrid", classifies)
        for name in ("weights", "present", "known", *self.placement.parts):
            self.register_buffer(name, torch.empty(0))

    def forward(self, streams: Streams) -> Opinion:
        electorate = Electorate(self.present, self.known, self.settings.neighbours)
        polls = [electorate.poll(distance) for _, distance in self._distances(self.placement(streams))]
        votes, affinity = (torch.cat(shares) for shares in zip(*polls, strict=True))
        margin = votes - self.settings.threshold + TIE_BREAK * affinity
        return Opinion(Potentials(affinity.clamp(1e-12, 1 - 1e-7).logit()), Potentials(margin))

    def held_out(self, rows: Tensor, groups: Tensor) -> Tensor:
        """The affinities of some training songs when their own groups rank last."""
        electorate = Electorate(self.present, self.known, self.settings.neighbours)
        affinities = []
        for batch, distance in self._distances({part: self.get_buffer(part)[rows] for part in self.placement.parts}):
            affinities.append(electorate.poll(distance.masked_fill_(groups[rows[batch], None] == groups, 1e30))[1])
        return torch.cat(affinities)

    def _distances(self, places: Places) -> Iterator[tuple[slice, Tensor]]:
        """A few of the songs at a time, and how far they are from all training songs."""
        size = max(1, PAIRS_AT_ONCE // len(self.known))
        for number, pieces in enumerate(zip(*(place.split(size) for place in places.values()), strict=True)):
            parts = zip(places, pieces, strict=True)
            first, *others = (DISTANCES[part](piece, self.get_buffer(part)) for part, piece in parts)
            total = first.mul_(self.weights[0])
            for distance, weight in zip(others, self.weights[1:], strict=True):
                total.addcmul_(distance, weight)
            yield slice(number * size, (number + 1) * size), total
