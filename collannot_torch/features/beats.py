"""Tempo and beat positions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.onsets import ONSET_RATE, OnsetCurve
from collannot_torch.streams import Steps

__all__ = ["ONSET_RATE", "BeatTracker", "Pulse"]

CELLS = 40
SHORTEST, LONGEST = 32, 50
MIN_PERIOD, MAX_PERIOD = 27, 150


class Pulse(NamedTuple):
    bpm: Tensor
    """`(batch,)`, beats per minute."""
    times: Steps
    """`(batch, beats, 1)`, rising, in seconds. Every row has at least one beat."""
    onsets: Steps
    """`(batch, frames, 1)`: the onset curve, never negative and zero in the padding, at `ONSET_RATE`."""


class BeatTracker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.onsets = OnsetCurve()

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Pulse:
        onsets = self.onsets(waveforms, lengths)
        curve = ((onsets.values - onsets.mean()[:, None])[..., 0] * onsets.mask).detach()
        frames = curve.shape[1]
        size = 2 ** math.ceil(math.log2(frames + 2 * MAX_PERIOD))
        correlation = torch.fft.irfft(torch.fft.rfft(curve, size).abs().square())
        lags = torch.arange(MIN_PERIOD, MAX_PERIOD, device=curve.device)
        period = lags[(correlation[:, lags] * (-0.5 * (lags / 50).log2() ** 2).exp()).argmax(1)].to(curve.dtype)
        beats = torch.arange(frames // MIN_PERIOD + 1, device=curve.device) * period[:, None]
        counts = (beats < onsets.lengths[:, None]).sum(1)
        return Pulse(60 * ONSET_RATE / period, Steps(beats[..., None] / ONSET_RATE, counts), onsets)
