"""How strongly new sound begins in each frame."""

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import mel_scale
from collannot_torch.features.streams import Steps

ONSET_RATE = 100
"""Frames per second."""

HOP = SAMPLE_RATE // ONSET_RATE
SIZE = 2 * HOP
"""Frames of 20 ms that overlap by half (Duan et al. 2008, Section 3)."""

BANDS = 40
KNEE = 4.0
"""Band power under which the logarithm turns linear, about 15 dB under the whole signal at the common loudness."""


class OnsetCurve(nn.Module):
    """Σ_b w_b max(0, L_b(t) − L_b(t − 1)) over 40 mel bands, with L = ln(power + `KNEE`) and w_b ∝ 1/√b.

    The knee and the weights favour loud and low notes, which fall on the beat more often than cymbals do.
    """

    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        weights = torch.arange(1.0, BANDS + 1).rsqrt()
        self.mel = mel_scale(SIZE, BANDS)
        self.register_buffer("weights", weights / weights.sum(), persistent=False)

    def forward(self, power: Steps) -> Steps:
        """`(batch, frames, bins)` to `(batch, frames, 1)`."""
        levels = (self.mel(power.values.mT).mT + KNEE).log()
        curve = nn.functional.pad(levels.diff(dim=1).relu() @ self.weights, (1, 0))
        return Steps((curve * power.mask)[..., None], power.lengths)


def salience(onsets: Steps) -> Tensor:
    """`(batch, frames)`: the curve smoothed, less its mean over 1 s, in units of its deviation over 6 s.

    Quiet and loud passages then have the same say about the beat.
    """
    curve = nn.functional.pad(onsets.values[..., 0], (2, 2))
    smooth = curve[:, :-4] + curve[:, 4:] + 4 * (curve[:, 1:-3] + curve[:, 3:-1]) + 6 * curve[:, 2:-2]
    inside = onsets.mask.to(curve.dtype)
    centred = (smooth - moving_mean(smooth * inside, inside, ONSET_RATE // 2)) * inside
    squares = centred.square()
    floor = 1e-4 * squares.sum(1, keepdim=True) / onsets.lengths[:, None] + 1e-6
    return centred * (moving_mean(squares, inside, 3 * ONSET_RATE) + floor).rsqrt()


def moving_mean(values: Tensor, inside: Tensor, reach: int) -> Tensor:
    """Over the frames within `reach` that are `inside` the row. `values` is zero in the others."""
    running = nn.functional.pad(torch.stack([values, inside]), (reach + 1, reach)).cumsum(2)
    total, count = running[..., 2 * reach + 1 :] - running[..., : values.shape[1]]
    return total / count.clamp_min(1)


def interpolate(curves: Tensor, positions: Tensor) -> Tensor:
    """Each row of `(batch, frames)` at its own fractional `(batch, positions)`; zero from one frame past its end."""
    padded = nn.functional.pad(curves, (0, 2))
    below = positions.long().clamp_max(curves.shape[1])
    return torch.lerp(padded.gather(1, below), padded.gather(1, below + 1), positions.frac())
