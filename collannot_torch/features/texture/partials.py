"""The fine structure of the spectrum: how partials start, last and glide, and how the leading pitch moves."""

import math

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.bands import Banded, BandPowers, bells, pitch_filters, pooled, unit
from collannot_torch.features.texture.cochleagram import FRAME_RATE
from collannot_torch.features.texture.modulation import rate_contrasts
from collannot_torch.features.texture.series import (
    average,
    halved,
    interval_sums,
    moving_average,
    products,
    pyramid,
    slope,
    standardised,
)

LOWEST = 130.0
PER_OCTAVE = 36
OCTAVES = 5
BINS = PER_OCTAVE * OCTAVES
"""Up to 4.2 kHz. Above that, codecs at low rates replace partials with noise."""

LEAPS = [0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 12, 15, 18, 21]
"""In thirds of a semitone, up to a fifth."""


class FineStructure(nn.Module):
    """The log spectrum on a pitch axis, less its mean over about a semitone to either side: partials are positive."""

    def __init__(self) -> None:
        super().__init__()
        self.powers = BandPowers(1024, SAMPLE_RATE // FRAME_RATE, pitch_filters(1024, LOWEST, PER_OCTAVE, OCTAVES))
        self.masking = Banded(torch.eye(BINS) + 0.03 * bells(BINS, 12), width=48)
        self.sharpen = Banded(torch.eye(BINS) - bells(BINS, 3), width=48)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Steps:
        """`(batch, frames, BINS)`."""
        power, frames = self.powers(waveforms, lengths)
        return Steps(self.sharpen(self.masking(power).add_(1e-5).log_()), frames)


def partial_changes(peaks: Steps) -> tuple[Tensor, Tensor]:
    """How much the peaks change at 6 rates, an octave apart, and whether they rise faster than they fall.

    The log mean square of the change, `(batch, 6, 10 half octaves)`, and asinh(10 × skewness), `(batch, 6, OCTAVES)`.
    """
    energies, skews = [], []
    for level in pyramid(peaks, 6):
        change, lengths = slope(level)
        squares = change.square()
        energy = pooled(average(squares, lengths), 2 * OCTAVES) + 1e-3
        energies.append(energy.log())
        skews.append(pooled(average(squares * change, lengths), OCTAVES) / pooled(energy, OCTAVES) ** 1.5)
    return torch.stack(energies, 1), (10 * torch.stack(skews, 1)).asinh()


def partial_motion(peaks: Steps) -> Steps:
    """`(batch, frames, 3 × OCTAVES)`: in each octave, how clear the peaks are, how unsteady, and how far they glide.

    With the structure tensor of the peaks over time t and pitch p, unsteadiness is ln(Jtt / Jpp), and gliding is
    |Jtp| / √(Jtt Jpp), which is 1 when all partials move together, as those of one voice do.
    """
    change, lengths = slope(peaks)
    inner = peaks.values[:, 1:-1]
    tilt = nn.functional.pad(inner[..., 2:] - inner[..., :-2], (1, 1))
    in_time, in_pitch = pooled(change.square(), OCTAVES) + 0.02, pooled(tilt.square(), OCTAVES) + 0.02
    gliding = pooled(change * tilt, OCTAVES).abs() * (in_time * in_pitch).rsqrt()
    clarity = (pooled(inner.square(), OCTAVES) + 0.01).log()
    return Steps(torch.cat([clarity, (in_time / in_pitch).log(), gliding], -1), lengths)


def motion_statistics(motion: Steps) -> Tensor:
    """`(batch, 7, 3 × OCTAVES)`: the mean, the log deviation, and 5 contrasts between the rates at which it varies."""
    changes = [slope(level) for level in pyramid(motion, 6)]
    contrasts = rate_contrasts([Steps(change.abs() + 1e-3, lengths) for change, lengths in changes])
    _, deviations = standardised(motion, floor=0.01)
    return torch.cat([motion.mean()[:, None], deviations.log()[:, None], contrasts], 1)


class Melody(nn.Module):
    """How high the leading pitch lies, and how far it moves in 40, 120 and 320 ms.

    A frame's pitch is a softmax over harmonic sums for three octaves of fundamentals from 92 Hz, so nothing is
    tracked and nothing jumps. It is taken from the whole fine structure and from what differs from the 0.36 s
    around, where a voice stands out from held chords.
    """

    combs: Tensor
    leaps: Tensor

    def __init__(self) -> None:
        super().__init__()
        fundamentals = torch.arange(3 * PER_OCTAVE) - PER_OCTAVE // 2
        offsets = torch.arange(BINS)[:, None] - fundamentals
        teeth = [0.85**k * (1 - (offsets - PER_OCTAVE * math.log2(k)).abs()).clamp_min(0) for k in range(1, 9)]
        self.register_buffer("combs", unit(torch.stack(teeth).sum(0).T, floor=0).T, persistent=False)
        self.register_buffer("leaps", torch.tensor(LEAPS), persistent=False)

    def forward(self, structure: Steps) -> tuple[Tensor, Tensor]:
        """Log shares of registers, `(batch, 2 sources, 12)`, and of leaps up or down, `(batch, 2 × 3, LEAPS)`."""
        slower = halved(structure)
        salience = Steps(slower.values @ self.combs, slower.lengths)
        registers, leaps = [], []
        for source in (salience.values, salience.values - moving_average(salience, reach=4)):
            pitch = Steps((3.5 * source).softmax(-1), salience.lengths)
            registers.append(pitch.mean().unflatten(1, (12, -1)).sum(2))
            leaps += [interval_sums(products(pitch, pitch, lag), LEAPS[-1] + 1) for lag in (1, 3, 8)]
        return (torch.stack(registers, 1) + 1e-3).log(), (torch.stack(leaps, 1)[..., self.leaps] + 1e-3).log()
