"""Linear cues for every question, fitted so that neither a song's data set nor its codec can help."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from collannot_torch.training.ridge import choose_mix, solve, tasks_of

COMPONENTS = 800
MIX_SONGS = 800
SET_EFFECT = 30.0
"""So large that each data set's own intercept is as good as unpenalised."""

CODEC_WEIGHT = 2.0
"""A copy's departure from its original costs as much as an error this many times as large."""


@dataclass(frozen=True)
class Linear:
    """A function of standardised songs."""

    weight: Tensor
    bias: Tensor

    def __call__(self, songs: Tensor) -> Tensor:
        return songs @ self.weight + self.bias


class Regression:
    """Ridge regression on the leading principal components of standardised `songs` `(songs, dims)`.

    Each column counts by its `importance`. The rows of `shifts` are what codecs did to songs: their target is zero.
    """

    def __init__(self, songs: Tensor, importance: Tensor, shifts: Tensor, sets: Tensor, artists: Tensor) -> None:
        rows = torch.cat([songs, CODEC_WEIGHT * shifts])
        variances, axes = torch.linalg.eigh(rows * importance @ rows.T)
        kept = min(COMPONENTS, int((variances > 1e-6 * variances[-1]).sum()))
        self.basis = (rows * importance).T @ (axes[:, -kept:] * variances[-kept:].rsqrt())
        effects = torch.zeros(len(rows), int(sets.max()) + 1)
        effects[: len(songs)] = SET_EFFECT * one_hot(sets)
        self.features = torch.cat([rows @ self.basis, effects], 1)
        self.groups = torch.cat([artists, artists.max() + 1 + torch.arange(len(shifts))])

    def fit(self, targets: Tensor, penalty: Tensor) -> tuple[Linear, Tensor]:
        """The function, and its values for each song with that artist left out. `targets` are NaN where unknown.

        The data sets' intercepts explain whatever sets them apart and are then dropped, so the weights come from
        differences within each set alone.
        """
        known, (songs, columns), components = ~targets.isnan(), targets.shape, self.basis.shape[1]
        shifts = len(self.features) - songs
        centres = targets.nanmean(0).nan_to_num()
        padded = torch.cat([(targets - centres).nan_to_num(), torch.zeros(shifts, columns)])
        weight, held_out = torch.zeros(len(self.basis), columns), torch.zeros(songs, columns)
        for task in tasks_of(known):
            rows = torch.cat([known[:, task].any(1), torch.ones(shifts, dtype=torch.bool)]).nonzero()[:, 0]
            weights, scores = solve(self.features, padded[:, task], rows, self.groups, penalty)
            weight[:, task] = self.basis @ weights[:components]
            held_out[:, task] = (scores - self.features[:, components:] @ weights[components:])[:songs]
        bias = centres - (held_out * known).sum(0) / known.sum(0).clamp(min=1)
        return Linear(weight, bias), held_out + bias


def weigh_streams(songs: Tensor, widths: list[int], targets: Tensor, artists: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's importance, which is even within a stream, and the penalty that goes with it."""
    sample = torch.randperm(len(songs))[:MIX_SONGS]
    centred = (targets - targets.nanmean(0)).nan_to_num()
    centred = centred[:, centred.any(0)]
    kernels = (block @ block.T / block.shape[1] for block in songs[sample].split(widths, 1))
    mix, noise = choose_mix(kernels, (centred / centred.std(0))[sample], artists[sample])
    return (mix / torch.tensor(widths)).repeat_interleave(torch.tensor(widths)), noise
