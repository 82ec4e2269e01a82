"""The level of each frame and the shape of its spectrum."""

import torch
from torch import Tensor, nn

from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.frames import Framing, Spectra

SILENCE_DECIBELS = (10, 20, 30)
ROLLOFF_SHARE = 0.85

CROSSING_LEVEL = 0.01 * TARGET_RMS
"""Just above zero, so that a pause has no crossings whether or not it is dithered."""


def zero_crossing_rate(waveforms: Tensor, hop: int) -> Tensor:
    """`(batch, samples)` to `(batch, frames, 1)`: log₂(100 + crossings per second) in the frames of a `Framing`."""
    padded = nn.functional.pad(waveforms.detach(), (hop + 1, hop - waveforms.shape[1] % hop))
    per_hop = padded.sub_(CROSSING_LEVEL).sign_().diff().abs_().unflatten(1, (-1, hop)).sum(2, keepdim=True) / 2
    return (100 + (per_hop[:, :-1] + per_hop[:, 1:]) * (SAMPLE_RATE / (2 * hop))).log2()


class Level(nn.Module):
    """With P the power at frequency f in kHz:

    - `loudness`: log₁₀ Σ P, in bels above the song's average frame.
    - `hfc`: log₁₀ Σ f P, the high-frequency content.
    - `silence`: whether the frame is so many dB under the average, as a logistic step with a scale of 1 dB.
    """

    names = ("loudness", "hfc", *(f"silence_{decibels}db" for decibels in SILENCE_DECIBELS))
    kilohertz: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.register_buffer("kilohertz", framing.frequencies / 1000, persistent=False)

    def forward(self, spectra: Spectra) -> Tensor:
        """`(batch, frames, names)`."""
        loudness = spectra.power.sum(2).log10()
        silence = [(-decibels - 10 * loudness).sigmoid() for decibels in SILENCE_DECIBELS]
        return torch.stack([loudness, (spectra.power @ self.kilohertz).log10(), *silence], dim=2)


class Moments(nn.Module):
    """The magnitudes as a distribution over kHz: log₂ of its mean and deviation, asinh of skewness, ln of kurtosis."""

    names = ("centroid", "spread", "skewness", "kurtosis")
    powers: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.register_buffer("powers", (framing.frequencies[:, None] / 1000) ** torch.arange(5), persistent=False)

    def forward(self, spectra: Spectra) -> Tensor:
        """`(batch, frames, names)`."""
        sums = spectra.magnitude @ self.powers
        mean, second, third, fourth = (sums[..., 1:] / sums[..., :1]).unbind(2)
        variance = second - mean**2
        skewness = (third - 3 * mean * variance - mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        return torch.stack([mean.log2(), variance.log2() / 2, skewness.asinh(), kurtosis.clamp_min(1).log()], dim=2)


class Shape(nn.Module):
    """Of the power spectrum, unless magnitudes are named:

    - `rolloff`: log₂ of the frequency in kHz under which 85% of the power lies.
    - `decrease`: how steeply the line fitted to ln power falls, per kHz.
    - `flatness`: ln(geometric / arithmetic mean of the power): −0.58 for white noise.
    - `crest`: ln(largest / mean magnitude).
    - `entropy`: of the power's distribution over the bins, in nats.
    - `flux`: 1 − the cosine between this frame's magnitudes and the previous frame's.
    """

    names = ("rolloff", "decrease", "flatness", "crest", "entropy", "flux")
    slopes: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.spacing = framing.spacing / 1000
        centred = (framing.frequencies - framing.frequencies.mean()) / 1000
        self.register_buffer("slopes", -centred / centred.square().sum(), persistent=False)

    def forward(self, spectra: Spectra) -> Tensor:
        """`(batch, frames, names)`."""
        power, magnitude = spectra
        levels, energy, bins = power.log(), power.sum(2), power.shape[2]
        # The bin in which the limit falls counts in part, so that the rolloff moves smoothly.
        bins_above = ((power.cumsum(2) - ROLLOFF_SHARE * energy[..., None]) / power).clamp(0, 1).sum(2)
        overlap = torch.linalg.vecdot(magnitude[:, 1:], magnitude[:, :-1]) / (energy[:, 1:] * energy[:, :-1]).sqrt()
        descriptors = [
            ((bins - bins_above) * self.spacing).log2(),
            levels @ self.slopes,
            levels.mean(2) - (energy / bins).log(),
            (magnitude.amax(2) / magnitude.mean(2)).log(),
            energy.log() - torch.linalg.vecdot(power, levels) / energy,
            nn.functional.pad(1 - overlap, (1, 0)),
        ]
        return torch.stack(descriptors, dim=2)
