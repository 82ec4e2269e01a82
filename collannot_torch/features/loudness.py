"""One level for all audio, so that no feature depends on how loud a file was mastered or played."""

import torch
from torch import Tensor

from collannot_torch.features.streams import runs_on_cpu

TARGET_RMS = 0.1
"""−20 dB relative to full scale, a usual level for recorded music."""

SILENT_RMS = 1e-7
"""Anything quieter is rounding noise, and is not brought up to the target."""


def normalise_loudness(waveforms: Tensor, lengths: Tensor) -> Tensor:
    """Give each row of `(batch, samples)` zero mean and `TARGET_RMS` over its own length, and zeros after it."""
    if runs_on_cpu(waveforms) and len(waveforms) > 1:  # The memory that one row has used serves the next.
        return torch.cat(list(map(normalise_loudness, waveforms.split(1), lengths.split(1))))
    counts = lengths[:, None]
    positions = torch.arange(waveforms.shape[1], dtype=torch.int32, device=waveforms.device)
    inside = (counts.int() - positions).clamp_(0, 1).to(waveforms.dtype)
    centred = waveforms * inside
    centred.addcmul_(inside, centred.sum(1, keepdim=True) / counts, value=-1)
    power = centred.square().sum(1, keepdim=True) / counts
    return centred * (TARGET_RMS * power.clamp_min(SILENT_RMS**2).rsqrt())
