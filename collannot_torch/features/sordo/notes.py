"""The tuning of a song, and the strength of each equal-tempered note in each frame."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.sordo.frames import Framing, peak_heights, vertex
from collannot_torch.streams import Steps

SIZE = 1472
"""92 ms."""
HIGHEST = 2200.0
OCTAVES = 9


class Notes(NamedTuple):
    strengths: Steps
    """`(batch, frames, 108)`, by MIDI number; zero in the padding."""
    tuning: Tensor


class NoteFinder(nn.Module):
    names = ("tuning_cents", "tuning_strength")

    def __init__(self) -> None:
        super().__init__()
        self.framing = Framing(SIZE, HIGHEST)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Notes:
        frames = self.framing(waveforms, lengths)
        magnitude = frames.magnitude[..., 3:]
        levels = magnitude.log()
        heights = peak_heights(magnitude) * Steps(magnitude, frames.lengths).mask[..., None]
        offsets = vertex(levels[..., :-2], levels[..., 1:-1], levels[..., 2:])
        pitches = 69 + 12 * ((self.framing.frequencies[4:-1] + offsets * self.framing.spacing) / 440).log2()
        w = heights[..., 10:]
        a = 2 * torch.pi * pitches[..., 10:]
        c, s = (w * a.cos()).sum((1, 2)) + 1e-6, (w * a.sin()).sum((1, 2))
        tuning = torch.atan2(s, c) / (2 * torch.pi)
        strength = torch.hypot(s, c) / (w.sum((1, 2)) + 1e-3)
        tuned = pitches - tuning[:, None, None]
        weights = heights * (torch.pi * tuned).cos().square()
        strengths = weights.new_zeros(*weights.shape[:2], 12 * OCTAVES).scatter_add(2, tuned.round().long(), weights)
        return Notes(Steps(strengths, frames.lengths), torch.stack([100 * tuning, strength], dim=1))
