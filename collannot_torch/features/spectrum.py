"""Short-time power spectra that do not depend on a row's batch or padding, and the package's way in to torchaudio."""

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.streams import Steps, runs_on_cpu

try:
    from torchaudio import functional, transforms
except (OSError, RuntimeError) as error:
    raise CollannotError(
        f"torchaudio cannot load beside torch {torch.__version__} ({error}). Install the two from one source, so that "
        "both are built for the CPU or for the same CUDA: `pip install --force-reinstall torch torchaudio`, or the "
        "command that pytorch.org gives for your platform, with torchaudio added"
    ) from error

__all__ = ["PowerSpectrum", "autocorrelation", "functional", "mel_scale", "squared_modulus", "transforms"]

BLOCK_SAMPLES = 2**20
"""On a CPU, frames are transformed in blocks, as getting fresh memory for all of them costs more than their FFTs."""


class PowerSpectrum(nn.Module):
    """|STFT|² under a periodic Hann window of `size` samples, unscaled, with frame t centred on sample t × `hop`.

    Edges are padded with zeros, not reflected, so that a row ends in the same frames alone and in a zero-padded batch.
    """

    frequencies: Tensor
    """`(bins,)`, in Hz."""

    def __init__(self, size: int, hop: int) -> None:
        super().__init__()
        self.size = size
        self.hop = hop
        self.spectrogram = transforms.Spectrogram(size, hop_length=hop, power=None, center=False)
        self.register_buffer("frequencies", torch.fft.rfftfreq(size, 1 / SAMPLE_RATE), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Steps:
        """`(batch, samples)`, zero past `lengths`, to `(batch, samples // hop + 1, size // 2 + 1)`."""
        samples = waveforms.shape[1]
        frames = samples // self.hop + 1
        at_once = max(1, BLOCK_SAMPLES // self.size // len(waveforms)) if runs_on_cpu(waveforms) else frames
        blocks = []
        for first in range(0, frames, at_once):
            start = first * self.hop - self.size // 2
            end = start + (min(at_once, frames - first) - 1) * self.hop + self.size
            block, padding = waveforms[:, max(start, 0) : end], (max(-start, 0), max(end - samples, 0))
            blocks.append(self.power(nn.functional.pad(block, padding) if any(padding) else block))
        return Steps(torch.cat(blocks, 1) if len(blocks) > 1 else blocks[0], lengths // self.hop + 1)

    def power(self, samples: Tensor) -> Tensor:
        """`(batch, frames, bins)`, for the frames that fit whole into `(batch, samples)`."""
        return squared_modulus(self.spectrogram(samples)).mT


def squared_modulus(spectrum: Tensor) -> Tensor:
    """|z|² of complex values, in half the time that squaring `abs` takes on a CPU."""
    real, imaginary = torch.view_as_real(spectrum).square().unbind(-1)
    return real + imaginary


def autocorrelation(values: Tensor, size: int) -> Tensor:
    """Σ_t x(t) x(t + lag) along the last axis, circular over `size` values after padding with zeros."""
    spectrum = torch.fft.rfft(values, size)
    return torch.fft.irfft(spectrum * spectrum.conj(), size)


def mel_scale(size: int, bands: int) -> nn.Module:
    """Maps `(..., size // 2 + 1, frames)` to `(..., bands, frames)` by triangles of height 1 on Slaney's mel scale."""
    return transforms.MelScale(bands, SAMPLE_RATE, n_stft=size // 2 + 1, mel_scale="slaney")
