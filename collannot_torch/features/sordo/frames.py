"""The spectra that the descriptors share, and their peaks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import PowerSpectrum

NOISE_DENSITY = 1e-9
"""Power per Hz that is added to every bin: white noise 52 dB under the song, which hides dither and digital silence."""


class Frames(NamedTuple):
    """Each `(batch, frames, bins)`, positive. Power is scaled so that an average frame of a song sums to 1."""

    power: Tensor
    magnitude: Tensor
    lengths: Tensor


class Framing(nn.Module):
    """Hann windows of `size` samples that overlap by half, and their bins from 0 Hz to `highest`."""

    frequencies: Tensor
    """`(bins,)`, in Hz."""

    def __init__(self, size: int, highest: float) -> None:
        super().__init__()
        self.size = size
        self.hop = size // 2
        self.spacing = SAMPLE_RATE / size
        self.bins = int(highest / self.spacing) + 1
        self.spectrum = PowerSpectrum(size, self.hop)
        self.register_buffer("frequencies", torch.arange(self.bins) * self.spacing, persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Frames:
        spectrum = self.spectrum(waveforms, lengths)
        average = 3 / 16 * (self.size * TARGET_RMS) ** 2
        power = (spectrum.values[..., : self.bins] / average).add_(NOISE_DENSITY * self.spacing)
        return Frames(power, power.sqrt(), spectrum.lengths)


def peak_heights(magnitude: Tensor) -> Tensor:
    """`(..., bins)` to `(..., bins − 2)`: each inner bin's magnitude if it exceeds both neighbours', else 0."""
    middle = magnitude[..., 1:-1]
    # Arithmetic in place of comparisons, which take several times as long on a CPU.
    return middle * (middle - torch.maximum(magnitude[..., :-2], magnitude[..., 2:])).detach().relu_().sign_()


def vertex(left: Tensor, middle: Tensor, right: Tensor) -> Tensor:
    """Where the parabola through a peak and its neighbours is highest, from −0.5 to 0.5 steps off the middle."""
    return ((right - left) / (4 * middle - 2 * (left + right)).clamp_min(1e-6)).clamp(-0.5, 0.5)
