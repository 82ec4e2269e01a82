"""How strongly a new sound begins at each moment."""

from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import PowerSpectrum, mel_filters
from collannot_torch.streams import Steps

ONSET_RATE = 100
"""Frames per second."""

SIZE = 512
BANDS = 40
FLOOR = 0.01


class OnsetCurve(nn.Module):
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.spectrum = PowerSpectrum(SIZE, SAMPLE_RATE // ONSET_RATE)
        self.register_buffer("filters", mel_filters(SIZE, BANDS), persistent=False)

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Steps:
        power = self.spectrum(waveforms, lengths)
        levels = (power.values @ self.filters + FLOOR).log()
        rises = nn.functional.pad(levels.diff(dim=1).relu().mean(2), (1, 0))
        return Steps((rises * power.mask)[..., None], power.lengths)
