"""Chords and key, by matching pitch classes to templates."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.sordo.notes import FRAME_SECONDS, NOTES, trailing_sum
from collannot_torch.streams import Steps

CHORDS = {
    "major": (1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0),
    "minor": (1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0),
    "seventh": (1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0),
}
PROFILES = (
    (6, 0.5, 3, 0.5, 4.5, 3, 0.5, 5, 0.5, 4, 0, 3),
    (6, 0.5, 2.5, 4.5, 0.5, 3.5, 0.5, 5, 2.5, 0.5, 1.5, 2.5),
)
"""Major and minor, from the tonic up: between Temperley's profiles and ones that stress the pentatonic notes."""

BASS, TREBLE = range(28, 55), range(55, 81)
"""MIDI numbers."""

BASS_WEIGHT = 0.7
CHORD_FRAMES = 16
CHORD_SHARPNESS = 10.0

TONIC_CHORD_WEIGHTS = ((1.0, 0.0, 0.0), (0.0, 1.0, 1.6))
"""For major and minor, what each of `CHORDS` on the tonic adds. A seventh chord that rests there has the minor seventh
of the blues scale, whose keys are called minor."""

MINOR_COST = 0.04


class Harmony(NamedTuple):
    chords: Steps
    """`(batch, frames, 36)`: the probability of each of `CHORDS` on C to B."""
    chord_strength: Tensor
    """`(batch, frames)`: the best chord's correlation with the frame."""
    keys: Tensor
    """`(batch, 24)`: how well each of `facts.KEYS` fits. The best has about 1 in tonal music."""
    seconds: Tensor
    """`(batch,)`: the evidence behind `keys`, which is about the time for which notes sound, and 0 for silence."""


def pitch_classes(notes: Tensor) -> Tensor:
    """Sum `(..., NOTES)` over the octaves, to `(..., 12)` from C."""
    return notes.unflatten(-1, (-1, 12)).sum(-2)


def standardise(profiles: Tensor) -> Tensor:
    """Zero mean and unit length along the last axis, so that a product of two is their correlation."""
    centred = profiles - profiles.mean(-1, keepdim=True)
    return centred * (centred.square().sum(-1, keepdim=True) + 1e-4).rsqrt()


def on_every_root(templates: Sequence[Sequence[float]]) -> Tensor:
    """`(12, templates × 12)`: each template, standardised, moved to each of C to B."""
    rows = standardise(torch.tensor(templates, dtype=torch.float32))
    return torch.stack([row.roll(root) for row in rows for root in range(12)], dim=1)


def register(notes: Steps, span: range) -> Tensor:
    """`(batch, frames, 12)`: the pitch classes of some notes, of length about 1 in all but nearly silent frames."""
    chroma = pitch_classes(
        nn.functional.pad(notes.values[..., span.start : span.stop], (span.start, NOTES - span.stop))
    )
    size = (chroma.square().sum(2, keepdim=True) + 1e-6).sqrt()
    return chroma / (size + 0.05 * Steps(size, notes.lengths).mean()[:, None])


class KeyFinder(nn.Module):
    """Bass and treble each get a fixed say in every frame's pitch classes, however loud they are.

    A frame's chord is a softmax over the correlations of the last 0.7 s with the templates. A key's fit is the
    correlation of its profile with the song's mean pitch classes, plus the weighted √(share of time) of the chords
    on its tonic, less the mean of that over all roots.
    """

    chords: Tensor
    profiles: Tensor
    tonic_chords: Tensor
    costs: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("chords", on_every_root(list(CHORDS.values())), persistent=False)
        self.register_buffer("profiles", on_every_root(PROFILES), persistent=False)
        self.register_buffer("tonic_chords", torch.tensor(TONIC_CHORD_WEIGHTS), persistent=False)
        self.register_buffer("costs", torch.tensor([[0.0], [MINOR_COST]]), persistent=False)

    def forward(self, notes: Steps) -> Harmony:
        chroma = Steps(register(notes, TREBLE) + BASS_WEIGHT * register(notes, BASS), notes.lengths)
        fits = standardise(trailing_sum(chroma.values, CHORD_FRAMES)) @ self.chords
        chords = Steps((CHORD_SHARPNESS * fits).softmax(2), notes.lengths)

        shares = (chords.mean() + 0.002).sqrt().unflatten(1, (-1, 12))
        from_chords = self.tonic_chords @ (shares - shares.mean(2, keepdim=True)) - self.costs
        from_profiles = standardise((chroma.mean() + 0.1).log()) @ self.profiles
        sounding = Steps(chroma.values.sum(2, keepdim=True).clamp_max(1), notes.lengths).mean()[:, 0]
        seconds = sounding * notes.lengths * FRAME_SECONDS
        return Harmony(chords, fits.amax(2), from_profiles + from_chords.flatten(1), seconds)
