"""The pitch of each frame, and how rough its partials sound together."""

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.frames import Framing, Spectra, peak_heights, vertex

HIGHEST_PARTIAL = 4000.0

FAINT_PEAK = 1e-3
"""Peaks are measured from this height, 60 dB under the song, so that the ripples of dither are none."""

SHORTEST_PERIOD, LONGEST_PERIOD = SAMPLE_RATE // 2000, SAMPLE_RATE // 70
"""In samples."""

OCTAVE_COST = 0.05
"""Multiples of a period fit as well as the period itself, so each doubling must fit better by this much."""


class Pitch(nn.Module):
    """YIN from the spectrum. With r the autocorrelation, divided by the window's, and d(τ) = 1 − r(τ) / r(0),
    the period is the lowest dip of d(τ) / mean(d(1), …, d(τ)).

    - `pitch`: log₂ of the frequency in kHz, from 70 Hz to 2 kHz.
    - `pitch_confidence`: 1 − that dip, which is 1 for a periodic sound.
    """

    names = ("pitch", "pitch_confidence")
    cosines: Tensor
    lags: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        lags = torch.arange(LONGEST_PERIOD + 2)
        partials = framing.frequencies[framing.frequencies < HIGHEST_PARTIAL]
        window = torch.fft.irfft(torch.fft.rfft(framing.spectrum.spectrogram.window).abs().square())[lags]
        cosines = (2 * torch.pi / SAMPLE_RATE * partials[:, None] * lags).cos()
        self.register_buffer("cosines", cosines * window[0] / window, persistent=False)
        self.register_buffer("lags", lags.float(), persistent=False)

    def forward(self, spectra: Spectra) -> Tensor:
        """`(batch, frames, names)`."""
        correlation = spectra.power[..., : len(self.cosines)] @ self.cosines
        difference = (1 - correlation / correlation[..., :1]).clamp_min(1e-4)
        dips = difference * self.lags / difference.cumsum(2)
        costs = dips.detach()[..., SHORTEST_PERIOD:-1] + OCTAVE_COST * self.lags[SHORTEST_PERIOD:-1].log2()
        period = SHORTEST_PERIOD + costs.min(2, keepdim=True).indices
        left, middle, right = (1 - dips.gather(2, period + step) for step in (-1, 0, 1))
        return torch.cat([(SAMPLE_RATE / 1000 / (period + vertex(left, middle, right))).log2(), middle], dim=2)


class Dissonance(nn.Module):
    """Of the spectral peaks, with heights a:

    - `dissonance`: ln(0.01 + Σ_ij a_i a_j R_ij / Σ a²). R is Plomp and Levelt's roughness of two partials in Sethares's
      form, which is 1 where they are about a quarter of a critical band apart.
    - `complexity`: ln(1 + (Σ a)² / Σ a²), where the quotient is the number of peaks if all are equally high.
    """

    names = ("dissonance", "complexity")
    roughness: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        partials = framing.frequencies[framing.frequencies < HIGHEST_PARTIAL][1:-1]
        lower = torch.minimum(partials[:, None], partials)
        distance = 0.24 * (partials[:, None] - partials).abs() / (0.021 * lower + 19)
        roughness = (-3.5 * distance).exp() - (-5.75 * distance).exp()
        # Rounded, since products with the far tail would be denormal numbers, which are slow.
        self.register_buffer("roughness", (roughness / roughness.max()).round(decimals=5), persistent=False)

    def forward(self, spectra: Spectra) -> Tensor:
        """`(batch, frames, names)`."""
        peaks = (peak_heights(spectra.magnitude[..., : len(self.roughness) + 2]) - FAINT_PEAK).relu()
        energy = peaks.square().sum(2) + FAINT_PEAK**2
        dissonance = torch.linalg.vecdot(peaks @ self.roughness, peaks) / energy
        return torch.stack([(dissonance + 0.01).log(), (peaks.sum(2).square() / energy).log1p()], dim=2)
