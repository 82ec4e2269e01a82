"""Tempo and beat positions, by dynamic programming (after Ellis 2007).

Each row's onset curve is resampled to `CELLS` cells per beat. All rows of a batch then share one table of intervals,
and the recursion advances by the shortest interval at each step, about once per beat and not once per frame.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.onsets import HOP, ONSET_RATE, SIZE, OnsetCurve, interpolate, salience
from collannot_torch.features.spectrum import PowerSpectrum
from collannot_torch.features.streams import Steps
from collannot_torch.features.tempo import FASTEST_BPM, BeatPeriod

CELLS = 32
SHORTEST, LONGEST = 26, 40
"""The intervals that may lie between two beats, in cells."""

TIGHTNESS = 300

AUDIBLE = 1e-5
"""Beats are kept from the first to the last onset of this share of the strongest: about −50 dB."""


class Pulse(NamedTuple):
    bpm: Tensor
    """`(batch,)`, beats per minute."""
    times: Steps
    """`(batch, beats, 1)`, rising, in seconds, on whole frames. Every row has at least one beat."""
    onsets: Steps
    """`(batch, frames, 1)`: the onset curve, never negative and zero in the padding, at `ONSET_RATE`."""
    power: Steps
    """`(batch, frames, bins)`: the spectra of the 20 ms frames behind the onset curve."""


class BeatTracker(nn.Module):
    """Onsets and spectra have gradients. Tempo and beat times are discrete choices, and constants."""

    costs: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.spectrum = PowerSpectrum(SIZE, HOP)
        self.onsets = OnsetCurve()
        self.period = BeatPeriod()
        self.register_buffer("costs", interval_costs(TIGHTNESS), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Pulse:
        """`(batch, samples)`, at the common loudness and zero past `lengths`."""
        power = self.spectrum(waveforms, lengths)
        onsets = self.onsets(power)
        return Pulse(*self.track(onsets), onsets, power)

    @torch.no_grad()
    def track(self, onsets: Steps) -> tuple[Tensor, Steps]:
        curve = salience(onsets)
        most_beats = curve.shape[1] / ONSET_RATE * FASTEST_BPM / 60
        period, beats = follow_period(curve, self.period(curve), audible_span(onsets), self.costs, most_beats)
        times = beats.values.ceil().minimum(onsets.lengths[:, None, None] - 1) / ONSET_RATE
        return 60 * ONSET_RATE / period, Steps(times, beats.lengths)


def interval_costs(tightness: float) -> Tensor:
    """An interval of d cells costs `tightness` × ln²(d / `CELLS`). The longest comes first."""
    return tightness * (torch.arange(LONGEST, SHORTEST - 1, -1) / CELLS).log().square()


def follow_period(
    curve: Tensor, period: Tensor, span: tuple[Tensor, Tensor], costs: Tensor, most_beats: float
) -> tuple[Tensor, Steps]:
    """The refined period, and the beats within `span` that gain the most from `curve` at about `period`, in frames.

    `most_beats` is their number at the fastest tempo, since asking for the actual one would make a GPU wait.
    """
    frames_per_cell = period[:, None] / CELLS
    steps = math.ceil(most_beats * CELLS / SHORTEST) + 1
    gains = interpolate(curve, torch.arange(steps * SHORTEST, device=curve.device) * frames_per_cell)
    first, last = ((frame / frames_per_cell).long() for frame in span)
    cells, counts = backtrack(*best_chains(gains, costs), first, last, steps)
    return steady_interval(cells, counts) * frames_per_cell[:, 0], Steps((cells * frames_per_cell)[..., None], counts)


def audible_span(onsets: Steps) -> tuple[Tensor, Tensor]:
    """The first and last frame that may hold a beat, each `(batch, 1)`. For silence it is the whole row."""
    curve = onsets.values[..., 0]
    audible = (curve >= AUDIBLE * curve.amax(1, keepdim=True)) & onsets.mask
    frames = torch.arange(curve.shape[1], device=curve.device)
    first = frames.where(audible, curve.shape[1]).amin(1, keepdim=True)
    last = (frames * audible).amax(1, keepdim=True)
    margin = ONSET_RATE // 20
    return (first - margin).clamp_min(0), (last + margin).minimum(onsets.lengths[:, None] - 1)


def best_chains(gains: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    """S(t) = gain(t) + max_d [S(t − d) − cost(d)], with S = 0 before the start, and the best t − d.

    Both are `(batch, cells)`, like `gains`. `costs` runs from the longest interval to the shortest.
    """
    recent = gains.new_zeros(gains.shape[0], LONGEST)
    parts = [recent]
    for rewards in (gains[..., None] - costs).unflatten(1, (-1, SHORTEST)).unbind(1):
        parts.append((recent.unfold(1, len(costs), 1) + rewards).amax(2))
        recent = torch.cat([recent[:, SHORTEST:], parts[-1]], 1)
    scores = torch.cat(parts, 1)
    earlier = scores.unfold(1, len(costs), 1)[:, : gains.shape[1]]
    cells = torch.arange(gains.shape[1], device=gains.device)
    return scores[:, LONGEST:], cells - LONGEST + (earlier - costs).max(2).indices


def backtrack(scores: Tensor, previous: Tensor, first: Tensor, last: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """The cells from `first` on of the best chain that ends within a beat of `last`, `(batch, most)`, and their count.

    Each round doubles the known part of the chain and the reach of the links, so log₂(most) rounds are enough.
    """
    endings = (last - torch.arange(CELLS, device=last.device)).clamp_min(0)
    # Counted from 1, so that 0 can stand for all that lies before the start and link to itself.
    chain = endings.gather(1, scores.gather(1, endings).argmax(1, keepdim=True)) + 1
    links = nn.functional.pad(previous.clamp_min(-1) + 1, (1, 0))
    while chain.shape[1] < most:
        chain = torch.cat([chain, links.gather(1, chain)], dim=1)
        links = links.gather(1, links)
    counts = (chain > first).sum(1).clamp_min(1)
    forwards = (counts[:, None] - 1 - torch.arange(most, device=last.device)).clamp_min(0)
    return chain.gather(1, forwards) - 1, counts


def steady_interval(cells: Tensor, counts: Tensor) -> Tensor:
    """`(batch,)`: cells per beat over the runs of 8 beats that keep within 2% of the period.

    This is finer than the candidate periods, and a slip of the phase does not bend it.
    """
    run = 8
    excess = cells[:, run:] - cells[:, :-run] - run * CELLS
    complete = torch.arange(excess.shape[1], device=cells.device) + run < counts[:, None]
    steady = complete & (excess.abs() <= 0.02 * run * CELLS)
    return CELLS + (excess * steady).sum(1) / (run * steady.sum(1).clamp_min(1))
