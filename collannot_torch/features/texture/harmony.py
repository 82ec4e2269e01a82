"""Which intervals and chords sound and follow each other, whatever the key and the tuning."""

import math

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.bands import BandPowers, bells, magnitudes, pitch_filters, unit
from collannot_torch.features.texture.series import (
    average,
    interval_sums,
    products,
    pyramid,
    slope,
    standardised,
)

OCTAVES = 6
"""From A1 at 55 Hz, in thirds of a semitone."""

SHARPNESS = 15.0
"""Soft choices are a softmax over this many times a correlation."""

CHORDS = {
    "major": (0, 4, 7),
    "minor": (0, 3, 7),
    "diminished": (0, 3, 6),
    "augmented": (0, 4, 8),
    "suspended": (0, 5, 7),
    "fifth": (0, 7),
    "dominant seventh": (0, 4, 7, 10),
    "minor seventh": (0, 3, 7, 10),
    "major seventh": (0, 4, 7, 11),
    "single note": (0,),
    "semitone": (0, 1),
    "pentatonic scale": (0, 2, 4, 7, 9),
    "diatonic scale": (0, 2, 4, 5, 7, 9, 11),
    "blues scale": (0, 3, 5, 6, 7, 10),
}


class Notes(nn.Module):
    """The strength of each semitone ten times a second: how far it stands out, times its power to the 1/8.

    A semitone is a mix of its three thirds, weighted towards those on which the section's peaks fall.
    """

    sharpen: Tensor
    thirds: Tensor

    def __init__(self) -> None:
        super().__init__()
        bins = 36 * OCTAVES
        self.powers = BandPowers(4096, SAMPLE_RATE // 10, pitch_filters(4096, 55 * 2 ** (-1 / 36), 36, OCTAVES))
        angles = 2 * math.pi / 3 * torch.arange(-1, 2)
        self.register_buffer("sharpen", torch.eye(bins) - bells(bins, 5), persistent=False)
        self.register_buffer("thirds", torch.stack([angles.cos(), angles.sin()], 1), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Steps:
        """`(batch, frames, 12 × OCTAVES)`."""
        power, frames = self.powers(waveforms, lengths)
        level = (power + 1e-6).log()
        peaks = ((level @ self.sharpen).relu() * (level / 8).exp()).unflatten(-1, (-1, 3))
        tuning = unit(average(peaks, frames).sum(1) @ self.thirds, floor=0.05)
        weights = (1 + tuning @ self.thirds.T).square()
        weights = weights / weights.sum(-1, keepdim=True)
        return Steps((peaks.flatten(1, 2) @ weights[..., None]).view(*power.shape[:2], -1), frames)


def interval_content(notes: Steps) -> Tensor:
    """`(batch, 60)`: intervals from 1 semitone up between notes that sound together (24), that start together (24),
    and of which one starts as the other ends (12)."""
    change, lengths = slope(notes)
    starts, ends = Steps(change.relu(), lengths), Steps((-change).relu(), lengths)
    kinds = ((notes, notes, 24), (starts, starts, 24), (ends, starts, 12))
    return torch.cat([unit(interval_sums(products(a, b), widest + 1)[:, 1:], 0.01) for a, b, widest in kinds], 1)


def pitch_classes(notes: Steps, octaves: slice) -> Steps:
    """`(batch, frames, 12)` of length 1, from A."""
    return Steps(unit(notes.values.unflatten(-1, (OCTAVES, 12))[:, :, octaves].sum(2), 0.01), notes.lengths)


def tonal_qualities(chroma: Steps) -> Tensor:
    """`(batch, 5 time scales × 2, 6)`: the log mean size and change of the chroma's 6 Fourier coefficients.

    Transposing only turns their phases. The magnitudes measure clusters, tritones, triads, diminished chords,
    diatonic scales and whole tones, here over spans from 0.1 s to about 3 s.
    """
    sizes = []
    for level in pyramid(chroma, 5):
        for values, lengths in (level, slope(level)):
            sizes.append(average(magnitudes(torch.fft.rfft(values)[..., 1:]), lengths))
    return (torch.stack(sizes, 1) + 0.01).log()


class Tonality(nn.Module):
    """Which kinds of chord and scale fit, and which degrees are used above the tonic. All choices are soft."""

    templates: Tensor
    rotations: Tensor

    def __init__(self) -> None:
        super().__init__()
        members = torch.tensor([[float(note in chord) for note in range(12)] for chord in CHORDS.values()])
        templates = unit(members - members.mean(1, keepdim=True), floor=0)
        self.register_buffer("templates", torch.stack([templates.roll(n, 1) for n in range(12)]), persistent=False)
        self.register_buffer("rotations", (torch.arange(12)[:, None] + torch.arange(12)) % 12, persistent=False)

    def forward(self, chroma: Steps, bass: Steps) -> tuple[Tensor, Tensor]:
        """`kinds` over 0.3 s and over 3 s, `(batch, 2 × 2, CHORDS)`, and `degrees`, `(batch, 63)`."""
        _, brief, _, _, long = pyramid(chroma, 5)
        brief_fits, long_fits = self.fits(brief.values), self.fits(long.values)
        triads = average((SHARPNESS * brief_fits[..., :2].mT).flatten(2).softmax(2), brief.lengths)
        kinds = torch.cat([self.kinds(brief_fits, brief.lengths), self.kinds(long_fits, long.lengths)], 1)
        return kinds, self.degrees(chroma, bass, triads.unflatten(1, (2, 12)))

    def degrees(self, chroma: Steps, bass: Steps, triads: Tensor) -> Tensor:
        """Five profiles from the tonic up, then the fit of a major and of a minor tonic, and their difference.

        The profiles are the chroma's mean, the bass's mean, the chroma's deviation, and the square roots of `triads`
        `(batch, 2, 12)`, the shares of time of major and minor chords. The tonic triad is the best fit to the means.
        """
        _, deviations = standardised(chroma, floor=0.01)
        profiles = torch.stack([chroma.mean(), bass.mean(), deviations, *triads.sqrt().unbind(1)], 1)
        keys = self.fits(chroma.mean() + 0.5 * bass.mean())[..., :2]
        tonic = (SHARPNESS * keys).flatten(1).softmax(1).view_as(keys).sum(2)
        transposed = tonic[:, None, None] @ profiles[..., self.rotations]
        major, minor = keys.amax(1).unbind(1)
        return torch.cat([transposed.flatten(1), torch.stack([major, minor, major - minor], 1)], 1)

    def fits(self, chroma: Tensor) -> Tensor:
        """`(..., 12)` to `(..., 12 roots, CHORDS)`: correlations with each chord on each root."""
        shapes = unit(chroma - chroma.mean(-1, keepdim=True), 0.01)
        return (shapes @ self.templates.flatten(0, 1).T).unflatten(-1, (12, -1))

    @staticmethod
    def kinds(fits: Tensor, lengths: Tensor) -> Tensor:
        """For each of `CHORDS` on its best root: the mean fit, and √(share of time in which it wins)."""
        best = fits.amax(2)
        return torch.stack([average(best, lengths), average((SHARPNESS * best).softmax(2), lengths).sqrt()], 1)
