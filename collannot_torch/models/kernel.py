"""The model of `fast` and `default`: statistics of every stream, kernel ridge regression, and a CRF on its scores."""

from torch import Tensor, nn

from collannot_torch.config import KernelSettings
from collannot_torch.features.streams import Streams
from collannot_torch.models.header import Layout
from collannot_torch.models.opinion import Opinion
from collannot_torch.models.readout import Readout
from collannot_torch.models.ridge import KernelRidge
from collannot_torch.models.summary import Summary


class KernelCrf(nn.Module):
    def __init__(self, settings: KernelSettings, layout: Layout) -> None:
        super().__init__()
        self.summaries = nn.ModuleList(Summary(shape, settings.statistics) for shape in layout.values())
        self.ridge = KernelRidge(settings.linear)
        self.readout = Readout()

    def forward(self, streams: Streams) -> Opinion:
        potentials = self.readout(self.ridge(self.blocks(streams)))
        return Opinion(potentials, potentials)

    def blocks(self, streams: Streams) -> list[Tensor]:
        return [
            block for summary, steps in zip(self.summaries, streams.values(), strict=True) for block in summary(steps)
        ]
