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


def answer_widths(vocabulary: Vocabulary) -> dict[str, int]:
    """The streams of a model's answers: one for each category and one for the values, then all unary potentials.

    Training weighs each stream by itself, and so finds the categories that new labels resemble.
    """
    widths = [len(category.labels) for category in vocabulary.categories] + [len(vocabulary.values)]
    return {f"{PROBABILITIES}_{n}": width for n, width in enumerate(widths) if width} | {LOGITS: sum(widths)}


def answers(output: Output, mean_field: MeanField, vocabulary: Vocabulary) -> Streams:
    """What a model says, as streams. Probabilities are given by their roots, in which a second guess still counts."""
    values = [] if output.values is None else [output.values]
    roots = (nn.functional.logsigmoid(mean_field(output.potentials)) / 2).exp()
    widths = answer_widths(vocabulary)
    parts = torch.cat([roots, *values, output.potentials.unary, *values], 1).split(list(widths.values()), 1)
    return dict(zip(widths, map(Steps.single, parts), strict=True))


class Extension(nn.Module):
    """The header's vocabulary starts with that of its `base`, whose answers stay as they were."""

    def __init__(self, header: Header, base: nn.Module) -> None:
        super().__init__()
        assert header.base is not None
        old, whole = header.base.vocabulary, header.vocabulary
        added = Vocabulary(whole.categories[len(old.categories) :], values=whole.values[len(old.values) :])
        layout = header.layout | {name: StreamShape(width, 1) for name, width in answer_widths(old).items()}
        self.base, self.mean_field, self.old = base, MeanField(old), old
        self.added = KernelCRF(replace(header, vocabulary=added, layout=layout, base=None))

    def forward(self, streams: Streams) -> Output:
        old = self.base(streams)
        new = self.added(streams | answers(old, self.mean_field, self.old))
        values = [output.values for output in (old, new) if output.values is not None]
        posterior = old.posterior and _beside(old.posterior, new.potentials)
        return Output(_beside(old.potentials, new.potentials), torch.cat(values, 1) if values else None, posterior)


def _beside(first: Potentials, second: Potentials) -> Potentials:
    """The potentials of two sets of labels with no couplings between them."""
    before, after = first.unary.shape[1], second.unary.shape[1]
    placed = ((first.coupling, (0, after)), (second.coupling, (before, 0)))
    blocks = [nn.functional.pad(coupling, 2 * margins) for coupling, margins in placed if coupling is not None]
    return Potentials(torch.cat([first.unary, second.unary], 1), sum(blocks[1:], blocks[0]) if blocks else None)
