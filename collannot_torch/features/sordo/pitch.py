"""The pitch of each frame, and how rough its partials sound together."""

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.frames import Frames, Framing, peak_heights, vertex

HIGHEST_PARTIAL = 5000.0
LOWEST_PITCH, HIGHEST_PITCH = 70.0, 2000.0
OCTAVE_COST = 0.05


class Pitch(nn.Module):
    names = ("pitch", "pitch_confidence")
    cosines: Tensor
    running: Tensor
    costs: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        self.shortest = int(SAMPLE_RATE / HIGHEST_PITCH) - 1
        lags = torch.arange(int(SAMPLE_RATE / LOWEST_PITCH) + 2)
        partials = framing.frequencies[framing.frequencies < HIGHEST_PARTIAL]
        window = torch.fft.irfft(torch.fft.rfft(framing.spectrum.window).abs().square())[lags]
        cosines = (2 * torch.pi / SAMPLE_RATE * partials[:, None] * lags).cos() * window[0] / window
        self.register_buffer("cosines", cosines, persistent=False)
        self.register_buffer("lags", lags[1:].float(), persistent=False)
        self.register_buffer("costs", OCTAVE_COST * lags[self.shortest + 1 : -1].log2(), persistent=False)

    def forward(self, frames: Frames) -> Tensor:
        correlation = frames.power[..., : len(self.cosines)] @ self.cosines
        difference = (1 - correlation[..., 1:] / correlation[..., :1]).clamp_min(1e-4)
        dips = (difference * self.lags / difference.cumsum(2))[..., self.shortest - 1 :]
        best = (dips[..., 1:-1] + self.costs).detach().min(2, keepdim=True).indices
        left, middle, right = (-dips.gather(2, best + step) for step in range(3))
        lag = self.shortest + 1 + best + vertex(left, middle, right)
        return torch.cat([(SAMPLE_RATE / 1000 / lag).log2(), (1 + middle) * 4], dim=2)


class Dissonance(nn.Module):
    names = ("dissonance", "complexity")
    roughness: Tensor

    def __init__(self, framing: Framing) -> None:
        super().__init__()
        partials = framing.frequencies[framing.frequencies < HIGHEST_PARTIAL][1:-1]
        distance = (
            0.24 * (partials[:, None] - partials).abs() / (0.021 * torch.minimum(partials[:, None], partials) + 19)
        )
        roughness = (-3.5 * distance).exp() - (-5.75 * distance).exp()
        self.register_buffer("roughness", roughness * (roughness > 1e-6) / roughness.max(), persistent=False)

    def forward(self, frames: Frames) -> Tensor:
        peaks = peak_heights(frames.magnitude[..., : len(self.roughness) + 2])
        total, energy = peaks.sum(2), peaks.square().sum(2) + 1e-9
        dissonance = torch.linalg.vecdot(peaks @ self.roughness, peaks) / energy
        return torch.stack([(dissonance + 0.01).log(), (total.square() / energy).log1p()], dim=2)
