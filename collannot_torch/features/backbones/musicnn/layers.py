"""musicnn's convolutions, written as matrix products.

With one input channel and a few dozen filters, these run several times faster than `conv2d` on a CPU, and on a GPU
they stay in float32 where `conv2d` would drop to TF32.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from collannot_torch.features.backbones.musicnn.log_mel import BANDS

BINS = BANDS // 2


def fourier_basis(points: int) -> Tensor:
    """`(48, 2, points)`: cosine and sine of 2π (k + ½) n / 96, with n counted from the middle point.

    At these angles, 96 real bands become exactly 48 complex bins.
    """
    bins = torch.arange(BINS, dtype=torch.float64) + 0.5
    angles = torch.outer(bins, torch.arange(points, dtype=torch.float64) - (points - 1) / 2) * (2 * math.pi / BANDS)
    return torch.stack([angles.cos(), angles.sin()], 1).float()


class Activation(nn.Module):
    """`scale * relu(x + bias) + shift` on the last axis: a ReLU, then a batch norm whose statistics are frozen."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels))
        self.scale = nn.Parameter(torch.ones(channels))
        self.shift = nn.Parameter(torch.zeros(channels))

    def forward(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.shift, (values + self.bias).relu(), self.scale)


class PooledFilters(nn.Module):
    """Convolve, activate, and keep each frame's maximum over frequency: `(batch, frames, 96)` to `(.., filters)`.

    The activation rises with its input where its scale is positive and falls where it is negative. So the maximum is
    taken first, of the response times that sign, and only one value per frame and filter needs to be activated.
    """

    def __init__(self, filters: int, frames: int, bands: int) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(filters, frames, bands) / math.sqrt(frames * bands))
        self.activation = Activation(filters)

    def forward(self, patches: Tensor) -> Tensor:
        sign = 1 - 2 * (self.activation.scale < 0).to(patches.dtype)
        matrix = self.as_matrix(self.kernel * sign[:, None, None])
        patches_at_once = 2 if patches.is_cpu else 128  # The responses of more would outgrow a processor's cache.
        peaks = torch.cat([self.peaks(chunk, matrix) for chunk in patches.split(patches_at_once)])
        return self.activation(peaks * sign)

    def as_matrix(self, kernel: Tensor) -> Tensor:
        raise NotImplementedError

    def peaks(self, patches: Tensor, matrix: Tensor) -> Tensor:
        raise NotImplementedError


class TimbralFilters(PooledFilters):
    """Filters of 7 frames by many bands, slid along frequency as a product of spectra.

    Only positions where the filter fits whole are transformed back, so nothing wraps around. Counted from the middle
    band, the responses at d and -d are even(d) ± odd(d), and the larger is even(d) + |odd(d)|: half of them suffice.
    """

    FRAMES = 7
    input_basis: Tensor
    kernel_basis: Tensor
    output_basis: Tensor

    def __init__(self, filters: int, bands: int) -> None:
        super().__init__(filters, self.FRAMES, bands)
        positions = BANDS - bands + 1
        output_basis = fourier_basis(positions)[..., positions // 2 :].permute(1, 2, 0) * (2 / BANDS)
        self.register_buffer("input_basis", fourier_basis(BANDS).flatten(0, 1), persistent=False)
        self.register_buffer("kernel_basis", fourier_basis(bands), persistent=False)
        self.register_buffer("output_basis", output_basis.contiguous(), persistent=False)

    def as_matrix(self, kernel: Tensor) -> Tensor:
        """`(2, bins, filters, 2 * 7)`: multiplication by the kernel's conjugate spectrum, in real numbers."""
        cosine, sine = torch.einsum("kpb,cfb->pkcf", self.kernel_basis, kernel)
        return torch.stack([torch.cat([cosine, sine], 2), torch.cat([-sine, cosine], 2)])

    def peaks(self, patches: Tensor, matrix: Tensor) -> Tensor:
        batch, frames, _ = patches.shape
        spectra = F.pad((patches @ self.input_basis.T).mT, (self.FRAMES // 2, self.FRAMES // 2))
        windows = spectra.unfold(2, frames, 1).permute(1, 2, 0, 3).reshape(BINS, 2 * self.FRAMES, -1)
        even, odd = (self.output_basis[part] @ (matrix[part] @ windows).view(BINS, -1) for part in range(2))
        return odd.abs_().add_(even).amax(0).view(-1, batch, frames).permute(1, 2, 0)


class TemporalFilters(PooledFilters):
    """Filters of many frames by one band. A Toeplitz matrix gives a block of neighbouring frames from one window."""

    def __init__(self, filters: int, frames: int) -> None:
        super().__init__(filters, frames, 1)
        self.block = frames // 8

    def as_matrix(self, kernel: Tensor) -> Tensor:
        """`(window, block * filters)`: the kernel at each delay within a block."""
        return torch.cat([F.pad(kernel[..., 0], (delay, self.block - 1 - delay)) for delay in range(self.block)]).T

    def peaks(self, patches: Tensor, matrix: Tensor) -> Tensor:
        batch, frames, _ = patches.shape
        filters, length, _ = self.kernel.shape
        padded = F.pad(patches.permute(2, 0, 1), ((length - 1) // 2, length // 2 + -frames % self.block))
        windows = padded.unfold(2, len(matrix), self.block).reshape(-1, len(matrix))
        return (windows @ matrix).view(BANDS, batch, -1, filters).amax(0)[:, :frames]


class TimeConvolution(nn.Module):
    """A convolution over 7 frames, and its activation: `(batch, frames, inputs)` to `(batch, frames, outputs)`."""

    FRAMES = 7

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(self.FRAMES * inputs, outputs, bias=False)
        self.activation = Activation(outputs)

    def forward(self, values: Tensor) -> Tensor:
        padded = F.pad(values, (0, 0, self.FRAMES // 2, self.FRAMES // 2))
        return self.activation(self.linear(padded.unfold(1, self.FRAMES, 1).mT.flatten(2).contiguous()))
