"""From what a model says to probabilities, chosen labels and values, and the reasons for them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor, nn

from collannot_torch.inference import Decoder, Evidence, MeanField, Potentials, Rules
from collannot_torch.labels.vocabulary import Vocabulary

MOST_PUSHES = 4
NOTICEABLE = 0.005
"""A push of fewer log-odds than this is not worth showing."""


class Output(NamedTuple):
    """What every model returns for a batch of songs."""

    potentials: Potentials
    """The reported probabilities are the marginals of these potentials."""
    values: Tensor | None = None
    """The continuous targets in their own units, `(batch, values)`."""
    posterior: Potentials | None = None
    """What MAP maximises in place of `potentials`. The papers' mixtures and votes choose by uncalibrated scores."""


class Prediction(NamedTuple):
    scores: Tensor
    """Each label's probability, `(songs, labels)`."""
    chosen: Tensor
    """Whether the song gets the label, `(songs, labels)`."""
    values: Tensor
    """The continuous targets within their ranges, `(songs, values)`."""


class Decision(nn.Module):
    """Chooses labels by MAP or by thresholds. Either way the decoder keeps the counts, the rules and the conflicts.

    Without `mean_field`, the unary potentials are taken for the log-odds as they stand.
    """

    base_rates: Tensor
    """Each label's frequency among the training songs."""
    thresholds: Tensor
    weights: Tensor
    """Choosing a label is worth `weight × (probability − threshold)`."""
    ranges: Tensor
    """The lowest and the highest of each continuous target, `(2, values)`."""

    def __init__(
        self, vocabulary: Vocabulary, conflicts: Sequence[tuple[int, int]], *, by_map: bool, mean_field: bool = True
    ) -> None:
        super().__init__()
        labels, mask = len(vocabulary), None
        if conflicts:
            mask = torch.zeros(labels, labels, dtype=torch.bool)
            mask[tuple(torch.tensor(conflicts).T)] = True
        self.by_map, self.uses_mean_field = by_map, mean_field
        self.mean_field, self.rules, self.decoder = MeanField(vocabulary), Rules(vocabulary), Decoder(vocabulary, mask)
        for name, value in (("base_rates", 0.5), ("thresholds", 0.5), ("weights", 1.0)):
            self.register_buffer(name, torch.full((labels,), value))
        ranges = torch.tensor([(value.low, value.high) for value in vocabulary.values], dtype=torch.float32)
        self.register_buffer("ranges", ranges.view(-1, 2).T.contiguous(), persistent=False)

    def forward(self, output: Output, evidence: Evidence | None = None) -> Prediction:
        scores = self.probabilities(output.potentials, evidence)
        if self.by_map:
            chosen = self.decoder(output.posterior or output.potentials, evidence)
        else:
            chosen = self.by_thresholds(scores, evidence)
        return Prediction(scores, chosen, scores[:, :0] if output.values is None else output.values.clamp(*self.ranges))

    def probabilities(self, potentials: Potentials, evidence: Evidence | None = None) -> Tensor:
        if self.uses_mean_field:
            return self.mean_field(potentials, evidence).sigmoid()
        return self.rules.probabilities(potentials.unary, evidence).sigmoid()

    def by_thresholds(self, scores: Tensor, evidence: Evidence | None = None) -> Tensor:
        return self.decoder(Potentials(self.weights * (scores - self.thresholds)), evidence)


class Reason(TypedDict):
    """`usual`, `audio`, the values of `others` and `counts` are log-odds, and add up to those of `probability`."""

    label: str
    chosen: bool
    probability: float
    usual: float
    """The log-odds of the label's base rate among the training songs."""
    audio: float
    """What the song's features add while all other labels stay at their base rates."""
    others: dict[str, float]
    """Each coupled label's push, the strongest first: the coupling times its probability above its base rate."""
    counts: float
    """The rest: competition for the category's allowed number of labels, the vocabulary's rules, and being given."""


def reasons(names: Sequence[str], potentials: Potentials, prediction: Prediction, base_rates: Tensor) -> list[Reason]:
    """A reason for every label of a batch of one song."""
    unary, coupling = potentials
    coupling = unary.new_zeros(len(names), len(names)) if coupling is None else coupling.view(len(names), -1)
    scores, usual = prediction.scores[0], base_rates.logit()
    audio = unary[0] + coupling @ base_rates - usual
    pushed = coupling * (scores - base_rates)
    counts = scores.double().logit(1e-9) - usual - audio - pushed.sum(1)
    strongest = pushed.abs().argsort(descending=True, stable=True)
    return [
        Reason(
            label=name,
            chosen=bool(prediction.chosen[0, place]),
            probability=float(scores[place]),
            usual=float(usual[place]),
            audio=float(audio[place]),
            others={names[other]: float(push[other]) for other in strongest[place, : push.count_nonzero()].tolist()},
            counts=float(counts[place]),
        )
        for place, (name, push) in enumerate(zip(names, pushed, strict=True))
    ]


def pushes(reason: Reason, others: Sequence[Reason]) -> list[tuple[str, float]]:
    """A reason in a few named parts, for people. A label that is less likely than usual pushes by its absence."""
    absent = {other["label"] for other in others if other["probability"] < 1 / (1 + math.exp(-other["usual"]))}
    strongest = [(name, push) for name, push in list(reason["others"].items())[:MOST_PUSHES] if abs(push) >= NOTICEABLE]
    named = [(f"not {name}" if name in absent else name, push) for name, push in strongest]
    rest = [
        ("all other labels", sum(list(reason["others"].values())[len(named) :])),
        ("its category", reason["counts"]),
    ]
    noticeable = (part for part in rest if abs(part[1]) >= NOTICEABLE)
    return [("how common it is", reason["usual"]), ("the audio", reason["audio"]), *named, *noticeable]
