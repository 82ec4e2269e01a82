"""Why a label got its probability."""

from typing import TypedDict

from torch import Tensor

from collannot_torch.inference import Potentials
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.decision import Prediction


class Reason(TypedDict):
    """`usual`, `audio`, the values of `others` and `counts` are log-odds, and add up to those of `probability`."""

    label: str
    chosen: bool
    probability: float
    usual: float
    """From the label's base rate among the training songs."""
    audio: float
    """What the song's features add while all other labels stay at their base rates."""
    others: dict[str, float]
    """Each coupled label's push, the strongest first: the coupling times its probability above its base rate."""
    counts: float
    """The rest: competition for the category's allowed number of labels, and being given."""


def reasons(vocabulary: Vocabulary, belief: Potentials, prediction: Prediction, base_rates: Tensor) -> list[Reason]:
    """For a batch of one song, a reason for every label."""
    labels = len(vocabulary)
    coupling = belief.unary.new_zeros(labels, labels) if belief.coupling is None else belief.coupling.view(labels, -1)
    scores, usual = prediction.scores[0], base_rates.logit()
    audio = belief.unary[0] + coupling @ base_rates - usual
    pushes = coupling * (scores - base_rates)
    counts = scores.double().logit(1e-9) - usual - audio - pushes.sum(1)
    explained = []
    for place, name in enumerate(vocabulary.names):
        others = sorted(zip(vocabulary.names, pushes[place].tolist(), strict=True), key=lambda push: -abs(push[1]))
        explained.append(
            Reason(
                label=name,
                chosen=bool(prediction.chosen[0, place]),
                probability=float(scores[place]),
                usual=float(usual[place]),
                audio=float(audio[place]),
                others={other: push for other, push in others if push},
                counts=float(counts[place]),
            )
        )
    return explained
