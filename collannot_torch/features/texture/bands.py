"""Weights and pooling across frequency. A matrix is `(inputs, outputs)` and multiplies from the right."""

import torch
from torch import Tensor, nn

from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import PowerSpectrum, squared_modulus


class Banded(nn.Module):
    """Multiplies by a fixed matrix whose weights lie near its diagonal, `width` outputs at a time.

    Each product reads only the inputs that those outputs have weights for.
    """

    def __init__(self, matrix: Tensor, width: int) -> None:
        super().__init__()
        self.spans = []
        for number, columns in enumerate(matrix.split(width, 1)):
            used = columns.any(1).nonzero()
            self.spans.append(span := slice(int(used[0]), int(used[-1]) + 1))
            self.register_buffer(f"block_{number}", columns[span].contiguous(), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return torch.cat(
            [values[..., span] @ block for span, block in zip(self.spans, self.buffers(), strict=True)], -1
        )


class BandPowers(PowerSpectrum):
    """Short-time power under `filters` `(size // 2 + 1, bands)`; a sine with all of a section's power peaks at 2."""

    def __init__(self, size: int, hop: int, filters: Tensor) -> None:
        super().__init__(size, hop)
        self.bins = int(filters.nonzero()[:, 0].max()) + 1
        # A row for the square of each real part and one for the imaginary: adding those first would take longer.
        self.filters = Banded(filters.repeat_interleave(2, 0) * (4 / size / TARGET_RMS) ** 2, width=16)

    def power(self, samples: Tensor) -> Tensor:
        parts = torch.view_as_real(self.spectrogram(samples).mT).flatten(2)
        return self.filters(parts[..., : 2 * self.bins].square())


def triangles(positions: Tensor, centres: Tensor, widths: Tensor) -> Tensor:
    """Weights that sum to 1 and fall to zero at `widths` from their centres."""
    weights = (1 - (positions[:, None] - centres).abs() / widths).clamp_min(0)
    return weights / weights.sum(0)


def pitch_filters(size: int, lowest: float, per_octave: int, octaves: int) -> Tensor:
    """Triangles at equal intervals from `lowest` Hz. Where FFT bins are wider than that, they interpolate."""
    centres = lowest * 2 ** (torch.arange(per_octave * octaves) / per_octave)
    widths = (centres * (2 ** (1 / per_octave) - 1)).clamp_min(SAMPLE_RATE / size)
    return triangles(torch.fft.rfftfreq(size, 1 / SAMPLE_RATE), centres, widths)


def bells(bands: int, width: float, step: int = 1) -> Tensor:
    """Gaussian weights that sum to 1, of deviation `width`, around the middle of every `step` bands."""
    distances = (torch.arange(bands)[:, None] - torch.arange((step - 1) / 2, bands, step)) / width
    # Cut off, because the tails would be subnormal numbers, which slow a CPU down.
    weights = (-distances.square() / 2).exp() * (distances.abs() < 5)
    return weights / weights.sum(0)


def pooled(values: Tensor, regions: int) -> Tensor:
    """The means of `regions` equal runs of the last axis."""
    return values.unflatten(-1, (regions, -1)).mean(-1)


def unit(values: Tensor, floor: float) -> Tensor:
    """Vectors along the last axis at length 1, except that those shorter than `floor` fade to zero."""
    return values * (values.square().sum(-1, keepdim=True) + floor**2).rsqrt()


def magnitudes(spectrum: Tensor) -> Tensor:
    """The modulus of complex values, with a finite gradient at zero."""
    return (squared_modulus(spectrum) + 1e-8).sqrt()
