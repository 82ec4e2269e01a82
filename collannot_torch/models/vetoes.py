"""Let a few sections rule a label out for the whole song, which a model of the song's mean features cannot."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from collannot_torch.features.singing import SingingDetector
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.inference.decision import Output
from collannot_torch.models.header import Veto

DETECTORS = {"singing_logit": SingingDetector}
"""What computes each stream from those that the model reads."""

PARTS = 4
"""The top one of this many parts of the sections counts. The top section alone would rise with a song's length."""


class Vetoes(nn.Module):
    """Lowers each vetoed label's unary potential by the `excess` of its stream.

    A stored summary brings that stream along, since it has lost the sections from which a detector computes it.
    """

    def __init__(self, vetoes: Sequence[Veto]) -> None:
        super().__init__()
        self.vetoes = vetoes
        self.detectors = nn.ModuleDict({veto.stream: DETECTORS[veto.stream]() for veto in vetoes})

    def forward(self, output: Output, streams: Streams) -> Output:
        for veto in self.vetoes:
            sections = (streams if veto.stream in streams else self.detectors[veto.stream](streams))[veto.stream]
            unary = output.potentials.unary
            is_vetoed = torch.arange(unary.shape[1], device=unary.device) == veto.place
            lowered = unary - excess(sections, veto.floor)[:, None] * is_vetoed
            output = output._replace(potentials=output.potentials._replace(unary=lowered))
        return output


def excess(sections: Steps, floor: float) -> Tensor:
    """`(batch,)`: how far the top quarter of the sections lies above the mean of all. It is 0 for a single section."""
    heights = (sections.values[..., :1] - floor).relu() * sections.mask[..., None]
    falling = heights.sort(1, descending=True).values
    top = Steps(falling, (sections.lengths + PARTS - 1) // PARTS)
    return (top.mean() - Steps(falling, sections.lengths).mean())[:, 0]
