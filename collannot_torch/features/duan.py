"""A song as a bag of beat vectors (Duan et al. 2008, Section 3)."""

import torch
from torch import Tensor, nn

from collannot_torch.features import rhythm, timbre
from collannot_torch.features.beats import ONSET_RATE, Pulse
from collannot_torch.features.streams import Steps, Streams

COLUMNS = (*(f"{name}_{moment}" for moment in ("mean", "deviation") for name in timbre.COLUMNS), *rhythm.COLUMNS)

VARIANCE_FLOOR = 1e-6
"""Keeps the gradient of a deviation finite where a value is constant."""


class BeatVectors(nn.Module):
    """102 values per beat, named by `COLUMNS`: mean and deviation of 47 timbre values, then 8 rhythm values."""

    def __init__(self) -> None:
        super().__init__()
        self.timbre = timbre.Timbre()

    def forward(self, pulse: Pulse) -> Streams:
        frames = Steps(self.timbre(pulse.power.values), pulse.power.lengths)
        columns = [beat_moments(frames, pulse.times), rhythm.rhythm(pulse)]
        return {"beats": Steps(torch.cat(columns, dim=2), pulse.times.lengths)}


def beat_moments(frames: Steps, times: Steps) -> Tensor:
    """`(batch, beats, 2 × dims)`: mean, then standard deviation, of the frames from each beat up to the next.

    The first beat also takes the frames before it, and the last runs to the end.
    """
    batch, count, _ = frames.values.shape
    beats = times.values.shape[1]
    starts = (times.values[..., 0] * ONSET_RATE).round().masked_fill(~times.mask, torch.inf)
    positions = torch.arange(count, dtype=starts.dtype, device=starts.device).repeat(batch, 1)
    owners = (torch.searchsorted(starts, positions, right=True) - 1).clamp_min(0)
    # All rows share one table, in which each has a slot for every beat and one more for its padding.
    rows = torch.arange(batch, device=starts.device)[:, None]
    slots = (owners.masked_fill(~frames.mask, beats) + rows * (beats + 1)).flatten()

    def totals(values: Tensor) -> Tensor:
        return values.new_zeros(batch * (beats + 1), values.shape[1]).index_add(0, slots, values)

    values = frames.values.flatten(0, 1)
    sizes = totals(torch.ones_like(values[:, :1])).clamp_min(1)
    means = totals(values) / sizes
    deviations = (totals((values - means.index_select(0, slots)).square()) / sizes + VARIANCE_FLOOR).sqrt()
    return torch.cat([means, deviations], dim=1).unflatten(0, (batch, -1))[:, :beats]
