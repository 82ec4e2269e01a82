"""Beats, tempo and onsets, from the beat tracker's pulse."""

import torch
from torch import Tensor, nn

from collannot_torch.features.beats import ONSET_RATE, Pulse
from collannot_torch.features.sordo.summary import summarise, summary_names
from collannot_torch.streams import Steps

RHYTHM_NAMES = (
    "bpm",
    "onset_rate",
    *summary_names(["onset_strength"]),
    *summary_names(["beat_interval", "beat_onset", "beat_loudness", *(f"beat_share_{i}" for i in range(6))]),
)


def at_times(steps: Steps, positions: Tensor) -> Tensor:
    index = torch.minimum(positions.long().clamp_min(0), steps.lengths[:, None, None] - 1)
    return steps.values.gather(1, index.expand(-1, -1, steps.values.shape[2]))


def describe_rhythm(pulse: Pulse, energies: Steps, rate: float) -> Tensor:
    onsets, times = pulse.onsets, pulse.times
    curve = onsets.values.mT
    nearby = nn.functional.max_pool1d(curve, 7, 1, 3)
    local = nn.functional.avg_pool1d(curve, 31, 1, 15)
    peaks = (curve == nearby) * ((curve - local) / 0.1 - 1).clamp(0, 1)
    onset_rate = Steps(peaks.mT, onsets.lengths).mean() * ONSET_RATE
    beats = times.values * pulse.bpm[:, None, None] / 60
    intervals = nn.functional.pad(beats.diff(dim=1), (0, 0, 1, 0), value=1.0)
    accents = at_times(Steps(nearby.mT, onsets.lengths), times.values * ONSET_RATE + 0.5)
    bands = at_times(energies, times.values * rate + 1.25)
    loudness = bands.sum(2, keepdim=True)
    per_beat = torch.cat([10 * intervals, (accents + 0.05).log(), loudness.log10(), (bands / loudness).log10()], dim=2)
    return torch.cat(
        [
            pulse.bpm[:, None].clamp_min(1).log2(),
            onset_rate,
            summarise(Steps((onsets.values + 0.05).log(), onsets.lengths)),
            summarise(Steps(per_beat, times.lengths)),
        ],
        dim=1,
    )
