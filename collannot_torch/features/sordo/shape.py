"""The level of each frame and the shape of its spectrum."""

import torch
from torch import Tensor, nn

from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.frames import Frames, Framing

SILENCE_DECIBELS = (10, 20, 30)
ROLLOFF_SHARE = 0.85
CROSSING_LEVEL = 0.01 * TARGET_RMS
"""Just above zero, so that a pause has no crossings, whether or not it is dithered."""


def zero_crossing_rate(waveforms: Tensor, hop: int) -> Tensor:
    """`(batch, samples)` to `(batch, samples // hop + 1)`: crossings per second in the frames of a `Framing`."""
    signs = (
        nn.functional.pad(waveforms.detach(), (hop + 1, hop - waveforms.shape[1] % hop)).sub_(CROSSING_LEVEL).sign_()
    )
    counts = signs.diff().abs_().unflatten(1, (-1, hop)).sum(2) / 2
    return (counts[:, :-1] + counts[:, 1:]) * (SAMPLE_RATE / (2 * hop))


class Shape(nn.Module):
    names = (
        "loudness",
        "hfc",
        "centroid",
        "spread",
        "skewness",
        "kurtosis",
        "rolloff",
        "decrease",
        "flatness",
        "crest",
        "entropy",
        "flux",
        *(f"silence_{decibels}db" for decibels in SILENCE_DECIBELS),
    )
    powers: Tensor
    slopes: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.spacing = framing.spacing / 1000
        kilohertz = framing.frequencies / 1000
        centred = kilohertz - kilohertz.mean()
        self.register_buffer("powers", kilohertz ** torch.arange(5)[:, None], persistent=False)
        self.register_buffer("slopes", -centred / centred.square().sum(), persistent=False)

    def forward(self, frames: Frames) -> Tensor:
        power, magnitude = frames.power, frames.magnitude
        bins = power.shape[2]
        levels = power.log10()
        energy = power.sum(2)
        loudness = energy.log10()
        total, *moments = (self.powers @ magnitude.mT).unbind(1)
        mean, second, third, fourth = (moment / total for moment in moments)
        variance = second - mean**2
        skewness = (third - 3 * mean * variance - mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        rolloff = ((ROLLOFF_SHARE * energy[..., None] - power.cumsum(2)) / power + 1).clamp(0, 1).sum(2)
        overlap = torch.linalg.vecdot(magnitude[:, 1:], magnitude[:, :-1]) / (energy[:, 1:] * energy[:, :-1]).sqrt()
        descriptors = [
            loudness,
            (power @ self.powers[1]).log10(),
            mean.log2(),
            variance.log2() / 2,
            skewness.asinh(),
            kurtosis.log(),
            ((rolloff + 0.5) * self.spacing).log2(),
            levels @ self.slopes,
            levels.mean(2) - (energy / bins).log10(),
            (magnitude.amax(2) * bins / total).log(),
            loudness - torch.linalg.vecdot(power, levels) / energy,
            nn.functional.pad(1 - overlap, (1, 0)) * 4,
            *((-decibels - 10 * loudness).sigmoid() for decibels in SILENCE_DECIBELS),
        ]
        return torch.stack(descriptors, dim=2)
