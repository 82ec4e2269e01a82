"""The rhythm row of Table 1: beats, tempo and onsets, from the beat tracker's pulse."""

import torch
from torch import Tensor, nn

from collannot_torch.features.beats import ONSET_RATE, Pulse
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.bands import OCTAVE_EDGES, band_filters
from collannot_torch.features.sordo.frames import Framing
from collannot_torch.features.sordo.summary import changes, summarise, summary_names
from collannot_torch.features.streams import Steps

ONSET_REACH, CONTEXT_REACH = 3, 15
"""Frames of the onset curve to each side."""

FAINT_ONSET = 0.05


def at_seconds(series: Steps, rate: float, seconds: Tensor) -> Tensor:
    """`(batch, times, dims)`: the steps of a series of `rate` per second that are nearest to `(batch, times, 1)`."""
    steps = (seconds * rate).round().long().minimum(series.lengths[:, None, None] - 1)
    return series.values.gather(1, steps.expand(-1, -1, series.values.shape[2]))


class Rhythm(nn.Module):
    """An onset is a frame in which the onset curve is the highest within 30 ms.

    - `bpm`: log₂ of the tempo.
    - `onset_rate`: onsets per second. One counts from 0 to 1 as it exceeds the curve's mean within 150 ms
      by 1 to 2 times `FAINT_ONSET`.
    - `onset_strength`: ln(`FAINT_ONSET` + the curve). `beat_onset` is the same for the highest value near each beat.
    - `beat_interval`: the seconds from each beat's position to the next.
    - `beat_loudness`: log₁₀ of the mean power in each beat's frame and the next.
    - `beat_band`: log₁₀ of that power's share in the band from so many Hz.
    """

    names = (
        "bpm",
        "onset_rate",
        *summary_names(["onset_strength", "beat_interval", "beat_onset", "beat_loudness"]),
        *summary_names(f"beat_band_{edge}" for edge in OCTAVE_EDGES[:-1]),
    )
    bands: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.rate = SAMPLE_RATE / framing.hop
        self.register_buffer("bands", band_filters(framing.frequencies, OCTAVE_EDGES), persistent=False)

    def forward(self, power: Steps, pulse: Pulse) -> Tensor:
        """`(batch, names)`, from the spectra of the `Framing`."""
        curve, frames = pulse.onsets
        highest = nn.functional.max_pool1d(curve.mT, 2 * ONSET_REACH + 1, 1, ONSET_REACH).mT
        context = nn.functional.avg_pool1d(curve.mT, 2 * CONTEXT_REACH + 1, 1, CONTEXT_REACH).mT
        onsets = (curve == highest) * ((curve - context) / FAINT_ONSET - 1).clamp(0, 1)

        times, beats = pulse.times
        accents = at_seconds(Steps(highest, frames), ONSET_RATE, times)
        first, second = (at_seconds(power, self.rate, times + hops / self.rate) for hops in (0, 1))
        bands = (first + second) / 2 @ self.bands
        loudness = bands.sum(2, keepdim=True)
        per_beat = [(accents + FAINT_ONSET).log(), loudness.log10(), (bands / loudness).log10()]
        columns = [
            pulse.bpm[:, None].log2(),
            Steps(onsets, frames).mean() * ONSET_RATE,
            summarise(Steps((curve + FAINT_ONSET).log(), frames)),
            summarise(changes(pulse.times)),
            summarise(Steps(torch.cat(per_beat, dim=2), beats)),
        ]
        return torch.cat(columns, dim=1)
