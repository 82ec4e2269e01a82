"""The 8 rhythm values of the 20 s around a beat (Duan et al. 2008, Section 3.2, after Lu, Liu and Zhang 2006).

The curves are summed second by second and the sums pooled into windows, so the work does not grow with the window.
A beat takes the window that is centred on the whole second nearest to it, cut off at the ends of the audio.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from collannot_torch.features.beats import ONSET_RATE, Pulse
from collannot_torch.features.timbre import FLOOR, OCTAVES

COLUMNS = (
    *("tempo", "onset_frequency", "regularity", "rhythm_contrast", "rhythm_strength"),
    *("drum_frequency", "drum_amplitude", "drum_confidence"),
)

WINDOW_SECONDS = 20
SHORTEST_LAG, LONGEST_LAG = 20, 220
"""In frames: the autocorrelation is read from 0.2 to 2.2 s."""
PEAK_REACH = 5
"""A peak is the largest value within this many frames on either side."""
ONSET_RISE = 0.15
DRUM_RISE = 0.6
"""In nepers of power. A peak counts fully from twice this height, and not at all under it."""
DRUM_BANDS = OCTAVES[3:]
"""The four octaves above 500 Hz."""
EPSILON = 1e-3
CORRELATION_FLOOR = 0.01


def rhythm(pulse: Pulse) -> Tensor:
    """`(batch, beats, 8)`, named by `COLUMNS`."""
    curve = pulse.onsets.values[..., 0]
    onset_frequency, strength = events(curve, curve, ONSET_RISE, pulse)
    by_second = torch.stack([onset_frequency, *periodicity(curve), strength, *drums(pulse)], dim=2)
    nearest = pulse.times.values.round().long().clamp(0, by_second.shape[1] - 1)
    return torch.cat([local_tempo(pulse), by_second.gather(1, nearest.expand(-1, -1, by_second.shape[2]))], dim=2)


def local_tempo(pulse: Pulse) -> Tensor:
    """`(batch, beats, 1)`: beats per minute between the first and the last beat of the window."""
    times = pulse.times.values[..., 0]
    ordered = times.masked_fill(~pulse.times.mask, torch.inf)
    first = torch.searchsorted(ordered, times.round() - WINDOW_SECONDS / 2).minimum(pulse.times.lengths[:, None] - 1)
    last = (torch.searchsorted(ordered, times.round() + WINDOW_SECONDS / 2) - 1).clamp_min(0)
    span = times.gather(1, last) - times.gather(1, first)
    return torch.where(last > first, 60 * (last - first) / span, pulse.bpm[:, None])[..., None]


def events(curve: Tensor, sizes: Tensor, threshold: float, pulse: Pulse) -> tuple[Tensor, Tensor]:
    """How many peaks of a curve there are per second, and the mean of `sizes` at them. Both are `(batch, windows)`.

    Peaks near the threshold count in part, which keeps the rate continuous and gives it a gradient.
    """
    weights = is_peak(curve) * (curve / threshold - 1).clamp(0, 1)
    count, size, frames = window_sums(torch.stack([weights, weights * sizes, pulse.onsets.mask.to(curve.dtype)], 1))
    return ONSET_RATE * count / frames.clamp_min(1), size / (count + 1)


def periodicity(curve: Tensor) -> tuple[Tensor, Tensor]:
    """Regularity, the mean peak of the curve's autocorrelation, and contrast, ln of mean peak over mean valley.

    Each half second of lags gives one peak and one valley, its extremes, which move continuously with the audio.
    """
    size = ONSET_RATE + LONGEST_LAG
    ahead = pad(curve, (0, -curve.shape[1] % ONSET_RATE + LONGEST_LAG)).unfold(1, size, ONSET_RATE)
    spectra = torch.fft.rfft(ahead[..., :ONSET_RATE], size).conj() * torch.fft.rfft(ahead)
    products = pool_seconds(torch.fft.irfft(spectra)[..., :LONGEST_LAG].mT).mT
    correlation = (products[..., SHORTEST_LAG:] / (products[..., :1] + EPSILON)).unflatten(2, (-1, ONSET_RATE // 2))
    peak, valley = correlation.amax(3).mean(2), correlation.amin(3).mean(2)
    return peak, ((peak + CORRELATION_FLOOR) / (valley + CORRELATION_FLOOR)).log()


def drums(pulse: Pulse) -> tuple[Tensor, Tensor, Tensor]:
    """Our own definitions, as the papers give none. A drum hit raises all the upper octaves at once.

    The drum curve is the least of their rises over 20 ms. Frequency is the rate of its peaks, amplitude the octaves'
    geometric mean magnitude at them, and confidence the curve's sum over that of the greatest rise.
    """
    upper = (torch.stack([pulse.power.values[..., band].mean(2) for band in DRUM_BANDS], dim=1) + FLOOR).log()
    rises = pad((upper[..., 2:] - upper[..., :-2]).relu(), (2, 0)) * pulse.onsets.mask[:, None]
    curve = rises.amin(1)
    least, greatest = window_sums(torch.stack([curve, rises.amax(1)], dim=1))
    return *events(curve, (upper.mean(1) / 2).exp(), DRUM_RISE, pulse), least / (greatest + 1)


def is_peak(values: Tensor) -> Tensor:
    """Along the last axis."""
    around = torch.max_pool1d(values.detach(), 2 * PEAK_REACH + 1, stride=1, padding=PEAK_REACH)
    return values >= around


def window_sums(curves: Tensor) -> tuple[Tensor, ...]:
    """`(batch, curves, frames)` to one `(batch, windows)` for each curve."""
    whole = pad(curves, (0, -curves.shape[2] % ONSET_RATE))
    return pool_seconds(whole.unflatten(2, (-1, ONSET_RATE)).sum(3)).unbind(1)


def pool_seconds(sums: Tensor) -> Tensor:
    """`(batch, channels, seconds)` to `(batch, channels, seconds + 1)`: the sum around each whole second."""
    return WINDOW_SECONDS * avg_pool1d(sums, WINDOW_SECONDS, stride=1, padding=WINDOW_SECONDS // 2)
