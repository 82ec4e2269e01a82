"""Windows of one length, spread evenly over each waveform, which is how pretrained networks listen."""

import torch
from torch import Tensor

from collannot_torch.features.streams import Steps

WAVEFORM = "waveform"
"""The stream whose steps are such windows, for a model that has an encoder of its own."""


def cut_windows(waveforms: Tensor, lengths: Tensor, size: int, spacing: int) -> Steps:
    """`(batch, windows, size)`: the middles of equal parts of each waveform, each part about `spacing` samples long.

    A waveform shorter than a window is repeated, so that no network ever hears padding or can tell a clip's length.
    """
    counts = ((lengths + spacing // 2) // spacing).clamp(min=1)
    most = max(1, (waveforms.shape[1] + spacing // 2) // spacing)
    parts = torch.arange(most, device=waveforms.device)
    centres = (2 * parts + 1) * lengths[:, None] // (2 * counts[:, None])
    starts = torch.minimum(centres - size // 2, lengths[:, None] - size).clamp(min=0)
    samples = torch.arange(size, device=waveforms.device) % lengths[:, None]
    index = starts[:, :, None] + samples[:, None]
    return Steps(waveforms.gather(1, index.flatten(1)).view_as(index), counts)
