"""Short-time power spectra that do not depend on a row's batch or padding."""

import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.streams import Steps

BLOCK_SAMPLES = 2**19
"""Frames are transformed in blocks, as getting fresh memory for a whole song costs more than its FFTs."""


class PowerSpectrum(nn.Module):
    """|STFT|² under a periodic Hann window of `size` samples, unscaled, with frame t centred on sample t × `hop`.

    The values are those of `torchaudio.transforms.Spectrogram(size, hop_length=hop, pad_mode="constant")`, which
    takes twice as long on a CPU because it squares a complex modulus. Edges are padded with zeros, not reflected,
    so that a row ends in the same frames alone and in a zero-padded batch.
    """

    window: Tensor
    frequencies: Tensor
    """`(bins,)`, in Hz."""

    def __init__(self, size: int, hop: int) -> None:
        super().__init__()
        self.size = size
        self.hop = hop
        self.register_buffer("window", torch.hann_window(size), persistent=False)
        self.register_buffer("frequencies", torch.fft.rfftfreq(size, 1 / SAMPLE_RATE), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Steps:
        """`(batch, samples)`, zero past `lengths`, to `(batch, samples // hop + 1, size // 2 + 1)`."""
        padded = nn.functional.pad(waveforms, (self.size // 2, self.size // 2))
        blocks = padded.unfold(1, self.size, self.hop).split(BLOCK_SAMPLES // self.size, dim=1)
        return Steps(torch.cat([self.power(frames) for frames in blocks], dim=1), lengths // self.hop + 1)

    def power(self, frames: Tensor) -> Tensor:
        real, imaginary = torch.view_as_real(torch.fft.rfft(frames * self.window)).square_().unbind(-1)
        return real + imaginary


def mel_filters(size: int, bands: int, lowest: float = 0.0) -> Tensor:
    """`(size // 2 + 1, bands)`: triangles of height 1 on Slaney's mel scale, from `lowest` Hz to half the rate."""
    return melscale_fbanks(size // 2 + 1, lowest, SAMPLE_RATE / 2, bands, SAMPLE_RATE, mel_scale="slaney")
