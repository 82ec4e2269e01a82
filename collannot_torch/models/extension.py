"""A finished model, and beside it a linear model of further labels that also reads the first one's answers."""

from dataclasses import replace

import torch
from torch import nn

from collannot_torch.features.streams import Steps, Streams
from collannot_torch.inference import MeanField, Potentials
from collannot_torch.inference.decision import Output
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.header import Header, StreamShape
from collannot_torch.models.kernel import KernelCRF

PROBABILITIES, LOGITS = "base_probabilities", "base_logits"


def answers(output: Output, mean_field: MeanField) -> Streams:
    """What a model says as two streams: its probabilities, and its unary potentials. Both end with its values."""
    values = [] if output.values is None else [output.values]
    said = {LOGITS: output.potentials.unary, PROBABILITIES: mean_field(output.potentials).sigmoid()}
    return {name: Steps.single(torch.cat([scores, *values], 1)) for name, scores in said.items()}


class Extension(nn.Module):
    """The header's vocabulary starts with that of its `base`, whose answers stay as they were."""

    def __init__(self, header: Header, base: nn.Module) -> None:
        super().__init__()
        assert header.base is not None
        old, whole = header.base.vocabulary, header.vocabulary
        added = Vocabulary(whole.categories[len(old.categories) :], values=whole.values[len(old.values) :])
        layout = header.layout | dict.fromkeys((LOGITS, PROBABILITIES), StreamShape(len(old) + len(old.values), 1))
        self.base, self.mean_field = base, MeanField(old)
        self.added = KernelCRF(replace(header, vocabulary=added, layout=layout, base=None))

    def forward(self, streams: Streams) -> Output:
        old = self.base(streams)
        new = self.added(streams | answers(old, self.mean_field))
        values = [output.values for output in (old, new) if output.values is not None]
        posterior = old.posterior and _beside(old.posterior, new.potentials)
        return Output(_beside(old.potentials, new.potentials), torch.cat(values, 1) if values else None, posterior)


def _beside(first: Potentials, second: Potentials) -> Potentials:
    """The potentials of two sets of labels with no couplings between them."""
    before, after = first.unary.shape[1], second.unary.shape[1]
    placed = ((first.coupling, (0, after)), (second.coupling, (before, 0)))
    blocks = [nn.functional.pad(coupling, 2 * margins) for coupling, margins in placed if coupling is not None]
    return Potentials(torch.cat([first.unary, second.unary], 1), sum(blocks[1:], blocks[0]) if blocks else None)
