"""How fast band levels move, and how finely that movement is structured across frequency."""

import math

import torch
from torch import Tensor, nn

from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.bands import bells, magnitudes, pooled, triangles
from collannot_torch.features.texture.cochleagram import BANDS, FRAME_RATE
from collannot_torch.features.texture.series import average, centred_blocks, pyramid, slope

BLOCK = 256
RATES = 0.5 * 2 ** (torch.arange(11) / 2)
"""Half octaves from 0.5 to 16 Hz."""

RIPPLES = ((3, 2), (6, 4), (12, 8), (24, 8))
"""Each filter across frequency: its period, and the distance between the places where it is applied, in bands."""


class ModulationSpectrum(nn.Module):
    """The log of the mean magnitude spectrum of 8 regions' levels over blocks of 5.1 s, around each of `RATES`."""

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        octaves = torch.fft.rfftfreq(BLOCK, 1 / FRAME_RATE).log2()
        self.register_buffer("window", torch.hann_window(BLOCK), persistent=False)
        self.register_buffer("filters", triangles(octaves, RATES.log2(), torch.tensor(0.5)), persistent=False)

    def forward(self, cochleagram: Steps) -> Tensor:
        """`(batch, 8 regions, 11 rates)`."""
        blocks, counts = centred_blocks(Steps(pooled(cochleagram.values, 8), cochleagram.lengths), BLOCK)
        return (average(magnitudes(torch.fft.rfft(blocks * self.window)), counts) @ self.filters + 0.01).log()


def ripple_filters(period: int, step: int) -> Tensor:
    """`(BANDS, BANDS // step)`, complex: Morlet wavelets across frequency, which ignore a flat spectrum."""
    envelopes = bells(BANDS, 0.35 * period, step)
    waves = envelopes * torch.exp(2j * math.pi * torch.arange(BANDS)[:, None] / period)
    return waves - envelopes * waves.sum(0)


class Scattering(nn.Module):
    """The envelopes of a cochleagram under wavelets in both time and frequency.

    This is joint time-frequency scattering made cheap: the wavelet in time is the
    first and second difference on each level of a pyramid, and upward and downward ripples are taken together.
    """

    filters: Tensor
    regions: Tensor

    def __init__(self) -> None:
        super().__init__()
        filters = torch.cat([ripple_filters(period, step) for period, step in RIPPLES], 1)
        regions = torch.block_diag(*(pooled(torch.eye(BANDS // step), 4) for _, step in RIPPLES))
        self.register_buffer("filters", torch.cat([filters.real, filters.imag], 1), persistent=False)
        self.register_buffer("regions", regions, persistent=False)

    def forward(self, cochleagram: Steps) -> list[Steps]:
        """One series per octave of rate, from about 12 Hz down to 0.4 Hz, each of 4 ripples × 4 regions."""
        ripples = Steps(cochleagram.values @ self.filters, cochleagram.lengths)
        return [self.envelopes(level) for level in pyramid(ripples, 6)]

    def envelopes(self, ripples: Steps) -> Steps:
        odd, lengths = slope(ripples)
        even = torch.add(ripples.values[:, 1:-1] - ripples.values[:, :-2], odd, alpha=-0.5)
        real, imaginary = even.square().addcmul_(odd, odd, value=0.5).chunk(2, -1)
        return Steps((real + imaginary).add_(1e-6).sqrt_() @ self.regions, lengths)


def rate_contrasts(envelopes: list[Steps]) -> Tensor:
    """`(batch, rates − 1, dims)`: the log ratio of each rate's mean envelope to that of the next faster one."""
    return torch.stack([series.mean() for series in envelopes], 1).log().diff(dim=1)
