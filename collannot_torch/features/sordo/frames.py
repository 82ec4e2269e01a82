"""The spectra that the descriptors share, and their peaks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import PowerSpectrum
from collannot_torch.features.streams import Steps

NOISE_DENSITY = 1e-8
"""Power per Hz that is added to every bin: noise 41 dB under the song, which hides dither and codecs' holes."""


class Spectra(NamedTuple):
    """The same spectra twice, each `(batch, frames, bins)` and positive."""

    power: Tensor
    magnitude: Tensor


class Framing(nn.Module):
    """Power spectra of Hann windows of `size` samples that overlap by half, from 0 to `highest` Hz.

    They are scaled so that the bins of a song's average frame sum to 1.
    """

    frequencies: Tensor
    """`(bins,)`, in Hz."""

    def __init__(self, size: int, highest: float) -> None:
        super().__init__()
        self.size = size
        self.hop = size // 2
        self.spacing = SAMPLE_RATE / size
        self.spectrum = PowerSpectrum(size, self.hop)
        self.register_buffer("frequencies", torch.arange(0, highest, self.spacing), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Steps:
        """`(batch, samples)`, at the common loudness and zero past `lengths`, to `(batch, frames, bins)`."""
        power, frames = self.spectrum(waveforms, lengths)
        average = 3 / 16 * (self.size * TARGET_RMS) ** 2
        return Steps((power[..., : len(self.frequencies)] / average).add_(NOISE_DENSITY * self.spacing), frames)


def peak_heights(magnitude: Tensor) -> Tensor:
    """`(..., bins)` to `(..., bins − 2)`: each inner bin's magnitude if it exceeds both its neighbours', else 0."""
    middle = magnitude[..., 1:-1]
    # Arithmetic, as a comparison takes several times as long on a CPU.
    return middle * (middle - torch.maximum(magnitude[..., :-2], magnitude[..., 2:])).detach().relu_().sign_()


def vertex(left: Tensor, middle: Tensor, right: Tensor) -> Tensor:
    """Where the parabola through a peak and its neighbours is highest, from −0.5 to 0.5 steps off the middle."""
    return ((right - left) / (4 * middle - 2 * (left + right)).clamp_min(1e-6)).clamp(-0.5, 0.5)
