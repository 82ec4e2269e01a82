"""The networks' input: patches of a compressed mel spectrogram."""

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import PowerSpectrum, transforms

WINDOW = 512
HOP = 256
BANDS = 96
PATCH_FRAMES = 187
PATCH_SAMPLES = (PATCH_FRAMES - 1) * HOP + WINDOW


class MelPower(nn.Module):
    """`(batch, samples)` to `(batch, frames, 96)`: power in Slaney's mel bands, of the frames that fit whole."""

    def __init__(self) -> None:
        super().__init__()
        self.spectrum = PowerSpectrum(WINDOW, HOP)
        self.mel = transforms.MelScale(BANDS, SAMPLE_RATE, n_stft=WINDOW // 2 + 1, norm="slaney", mel_scale="slaney")

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.mel(self.spectrum.power(waveforms).mT).mT


def compress(power: Tensor) -> Tensor:
    """log10(1 + 10000 power)."""
    return torch.log10(1 + 10_000 * power)
