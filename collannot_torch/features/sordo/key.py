"""Chords and key, by matching pitch classes to templates."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.sordo.hpcp import FRAME_SECONDS, PitchClasses, trailing_sum
from collannot_torch.features.streams import Steps, Streams

CHORDS = {
    "major": (1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0),
    "minor": (1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0),
    "seventh": (1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0),
}
CHORD_FRAMES = 24
CHORD_SHARPNESS = 10.0

PROFILES = (
    (6, 0.5, 3, 0.5, 4.5, 3, 0.5, 5, 0.5, 4, 0, 3),
    (6, 0.5, 2.5, 4.5, 0.5, 3.5, 0.5, 5, 2.5, 0.5, 1.5, 2.5),
)
"""Major and minor, from the tonic up: Temperley's profiles, moved towards the pentatonic scales."""

HOME_CHORDS = (
    {("major", 0): 1.0, ("minor", 9): 0.5},
    {("minor", 0): 1.0, ("seventh", 0): 1.8},
)
"""For major and minor, what a chord so many semitones above the tonic counts. A major tonic with an added sixth sounds
like the minor chord on that sixth. Music that rests on a seventh chord uses the blues scale, which counts as minor."""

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

    @property
    def key_scores(self) -> Steps:
        """Each key's fit times the evidence for it, so that the sections of a song can be summed."""
        return Steps.single(self.keys * self.seconds[:, None])


def standardise(profiles: Tensor) -> Tensor:
    """Zero mean and unit length along the last axis, so that a product of two is their correlation."""
    centred = profiles - profiles.mean(-1, keepdim=True)
    return centred * (centred.square().sum(-1, keepdim=True) + 1e-4).rsqrt()


def on_every_root(templates: Tensor) -> Tensor:
    """`(templates, ..., 12)` to `(... × 12, templates × 12)`: a column for each template moved to each of C to B."""
    return torch.stack([template.roll(root, -1).flatten() for template in templates for root in range(12)], dim=1)


class KeyFinder(nn.Module):
    """Each frame's pitch classes are brought to about unit length, so that quiet passages count as much as loud ones.

    A frame's chord is a softmax over the correlations of the last 1.1 s with the templates. A key's fit is the
    correlation of its profile with the logarithm of the song's mean pitch classes, plus a weighted sum over its home
    chords of √(share of the time), less the mean of that over the twelve roots.
    """

    chords: Tensor
    profiles: Tensor
    home_chords: Tensor
    costs: Tensor

    def __init__(self) -> None:
        super().__init__()
        chords, profiles = (standardise(torch.tensor(rows).float()) for rows in (list(CHORDS.values()), PROFILES))
        home = torch.tensor(
            [[[mode.get((chord, root), 0.0) for root in range(12)] for chord in CHORDS] for mode in HOME_CHORDS]
        )
        self.register_buffer("chords", on_every_root(chords), persistent=False)
        self.register_buffer("profiles", on_every_root(profiles), persistent=False)
        self.register_buffer("home_chords", on_every_root(home - home.mean(2, keepdim=True)), persistent=False)
        self.register_buffer("costs", torch.tensor([0.0] * 12 + [MINOR_COST] * 12), persistent=False)

    def forward(self, strengths: Steps) -> Harmony:
        """`(batch, frames, 12)` pitch classes."""
        frames = strengths.lengths
        sizes = (strengths.values.square().sum(2, keepdim=True) + 1e-6).sqrt()
        chroma = strengths.values / (sizes + 0.05 * Steps(sizes, frames).mean()[:, None])
        fits = standardise(trailing_sum(chroma, CHORD_FRAMES)) @ self.chords
        chords = Steps((CHORD_SHARPNESS * fits).softmax(2), frames)

        from_profiles = standardise((Steps(chroma, frames).mean() + 0.1).log()) @ self.profiles
        from_chords = (chords.mean() + 0.002).sqrt() @ self.home_chords
        seconds = (chroma.sum(2).clamp_max(1) * strengths.mask).sum(1) * FRAME_SECONDS
        return Harmony(chords, fits.amax(2), from_profiles + from_chords - self.costs, seconds)


class KeyScores(nn.Module):
    """The "key" feature set, for models that report a key and have no use for Sordo's other descriptors."""

    def __init__(self) -> None:
        super().__init__()
        self.chroma = PitchClasses()
        self.key = KeyFinder()

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Streams:
        return {"key_scores": self.key(self.chroma(waveforms, lengths).strengths).key_scores}
