"""The networks' input: patches of a compressed mel spectrogram."""

import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from collannot_torch.features.settings import SAMPLE_RATE

WINDOW = 512
HOP = 256
BANDS = 96
PATCH_FRAMES = 187
PATCH_SAMPLES = (PATCH_FRAMES - 1) * HOP + WINDOW


class MelPower(nn.Module):
    """`(batch, samples)` to `(batch, frames, 96)`: power in Slaney's mel bands, of the frames that fit whole."""

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        filters = melscale_fbanks(WINDOW // 2 + 1, 0, SAMPLE_RATE / 2, BANDS, SAMPLE_RATE, "slaney", "slaney")
        self.register_buffer("window", torch.hann_window(WINDOW), persistent=False)
        self.register_buffer("filters", filters, persistent=False)

    def forward(self, waveforms: Tensor) -> Tensor:
        spectra = torch.fft.rfft(waveforms.unfold(-1, WINDOW, HOP) * self.window)
        return (spectra.real.square() + spectra.imag.square()) @ self.filters


def compress(power: Tensor) -> Tensor:
    """log10(1 + 10000 power)."""
    return torch.log10(1 + 10_000 * power)
