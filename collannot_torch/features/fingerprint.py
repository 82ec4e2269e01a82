"""A coarse outline of a recording over time, which tells its copies from other music that merely sounds alike."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import PowerSpectrum
from collannot_torch.features.streams import Steps, Streams

DECIMATION = 4
"""Only what lies below 2 kHz is heard, since every codec keeps that."""

FRAME, HOP, FRAMES_A_STEP = 256, 125, 16
STEP_SAMPLES = DECIMATION * HOP * FRAMES_A_STEP
"""Half a second."""

BANDS = ((70, 220), (220, 480), (480, 950), (950, 1900))
COMBS = (2.0, 3.0)
"""The teeth in each octave of two combs, which hear where the notes lie."""

UNIT = 1 / 64
"""The natural logarithm of a ratio of magnitudes that one whole number stands for."""


class Fingerprint(nn.Module):
    """Six contrasts between parts of the spectrum, twice a second, as whole numbers that fit a byte.

    Each contrast is the logarithm of a ratio, and so does not depend on gain. It is smoothed over two seconds, which
    leaves so little between the steps that a copy whose steps fall elsewhere can be compared by interpolation.
    """

    filters: Tensor
    smoothing: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.spectrum = PowerSpectrum(FRAME, HOP)
        hertz = torch.fft.rfftfreq(FRAME, DECIMATION / SAMPLE_RATE)
        bands = torch.stack([(low <= hertz) & (hertz < high) for low, high in BANDS], 1).float()
        waves = torch.cos(2 * torch.pi * hertz.clamp_min(1).log2()[:, None] * torch.tensor(COMBS))
        notes = bands[:, 1:3].sum(1, keepdim=True)
        self.register_buffer("filters", torch.cat([bands, notes * waves.relu(), notes * (-waves).relu()], 1), False)
        self.register_buffer("smoothing", torch.hann_window(4 * FRAMES_A_STEP + 1, periodic=False), False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Streams:
        """Return the stream `fingerprint` of `(batch, samples)`, as `normalise_loudness` leaves them."""
        padded = pad(waveforms, (0, -waveforms.shape[1] % DECIMATION))
        low = padded.unflatten(1, (-1, DECIMATION)) @ padded.new_full((DECIMATION,), 1 / DECIMATION)
        power = self.spectrum(low, lengths // DECIMATION)
        inside = power.mask[:, None].to(low.dtype)
        magnitudes = (power.values.sqrt() @ self.filters).mT * inside
        # Codecs put their noise beside loud sounds, where a plain logarithm would magnify it.
        floor = 0.1 * self._smoothed(magnitudes.mean(1, keepdim=True), inside, stride=1) + 0.02
        bands, teeth, gaps = (magnitudes + floor).log().split([len(BANDS), len(COMBS), len(COMBS)], 1)
        contrasts = torch.cat([bands - bands.mean(1, keepdim=True), teeth - gaps], 1)
        values = (self._smoothed(contrasts, inside, FRAMES_A_STEP).mT / UNIT).round().clamp(-127, 127)
        return {"fingerprint": Steps(values, (lengths + STEP_SAMPLES - 1) // STEP_SAMPLES)}

    def _smoothed(self, series: Tensor, inside: Tensor, stride: int) -> Tensor:
        """Return the weighted means of `(batch, dims, frames)` over the frames that are `inside` each row."""
        width = len(self.smoothing)
        both = pad(torch.cat([series * inside, inside], 1), (width // 2, width // 2))
        sums = both.unfold(2, width, stride) @ self.smoothing
        return sums[:, :-1] / sums[:, -1:].clamp_min(1e-6)
