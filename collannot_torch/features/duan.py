"""A song as a bag of beat vectors (Duan et al. 2008, Section 3)."""

import torch
from torch import Tensor, nn

from collannot_torch.features import rhythm, timbre
from collannot_torch.features.beats import ONSET_RATE, Pulse
from collannot_torch.streams import Steps, Streams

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
        columns = [*beat_moments(frames, pulse.times), rhythm.rhythm(pulse, frames.values[..., timbre.LEVELS])]
        return {"beats": Steps(torch.cat(columns, dim=2), pulse.times.lengths)}


def beat_moments(frames: Steps, times: Steps) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation of the frames from each beat up to the next, both `(batch, beats, dims)`.

    The first beat also takes the frames before it, and the last runs to the end.
    """
    batch, count, dims = frames.values.shape
    beats = times.values.shape[1]
    starts = (times.values[..., 0] * ONSET_RATE).round().masked_fill(~times.mask, torch.inf)
    positions = torch.arange(count, dtype=starts.dtype, device=starts.device).repeat(batch, 1)
    owners = (torch.searchsorted(starts, positions, right=True) - 1).clamp_min(0)
    owners = owners.masked_fill(~frames.mask, beats)[..., None]

    def totals(values: Tensor) -> Tensor:
        """Per beat, with one more row for the padding."""
        return values.new_zeros(batch, beats + 1, values.shape[2]).scatter_add(1, owners.expand_as(values), values)

    sizes = totals(torch.ones_like(frames.values[..., :1])).clamp_min(1)
    means = totals(frames.values) / sizes
    variances = totals((frames.values - means.gather(1, owners.expand(-1, -1, dims))).square()) / sizes
    return means[:, :beats], (variances[:, :beats] + VARIANCE_FLOOR).sqrt()
