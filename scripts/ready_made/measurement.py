"""Measure a ready-made model's recipe on artists that it has not heard."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits

from collannot_torch.features.streams import collate
from collannot_torch.inference import Evidence
from collannot_torch.io.progress import track
from collannot_torch.labels import group_folds, read_labels
from collannot_torch.models.header import Header
from collannot_torch.models.inputs import conform

from .calibration import by_label
from .evidence import GENRES, QUESTIONS, VOCABULARY
from .fitting import Fitter
from .probes import Probes
from .songs import Songs

FOLDS = 5
CAL500_PENALTY, CAL500_STRENGTH = 5.0, 0.5


@dataclass(frozen=True)
class HeldOut:
    """Each is `(songs, questions)`. A scale's probability is that of its first end, given one of the two."""

    probabilities: Tensor
    said: Tensor
    given_genre: Tensor
    """Probabilities when people's genres are known."""


def cross_validate(header: Header, songs: Songs, probes: Probes, priors: list[Tensor | None]) -> list[HeldOut]:
    """The results with each of the `priors` as couplings to start from."""
    folds = torch.tensor(group_folds(songs.artists.numpy(), FOLDS))
    results = torch.zeros(len(priors), 3, *songs.people.shape)
    genres = torch.full((len(folds), len(VOCABULARY)), torch.nan)
    genres[:, GENRES] = by_label(songs.people)[:, GENRES]
    for fold in track(range(FOLDS), f"Measuring {header.config.name}", FOLDS):
        rows, held = (folds != fold).nonzero()[:, 0], (folds == fold).nonzero()[:, 0]
        fitter = Fitter(header, songs.subset(rows), probes)
        streams = collate([conform(songs.features[row], header.layout) for row in held])
        for result, prior in zip(results, priors, strict=True):
            tagger = fitter.tagger(prior)
            opinion = tagger.model(streams)
            scores, chosen = tagger.decision(opinion)
            given = tagger.decision.probabilities(opinion.belief, Evidence(genres[held] == 1, ~genres[held].isnan()))
            said = chosen[:, [question.label for question in QUESTIONS]].float()
            result[:, held] = torch.stack([by_question(scores), said, by_question(given)])
    return [HeldOut(*result) for result in results]


def by_question(scores: Tensor) -> Tensor:
    columns = [scores[:, q.label] / (scores[:, q.label] + scores[:, q.label + 2] if q.scale else 1) for q in QUESTIONS]
    return torch.stack(columns, 1)


def auc(scores: Tensor, answers: Tensor, sets: Tensor) -> Tensor:
    """`(questions,)` ROC-AUC in percent, over pairs from the same set so that telling sets apart earns nothing."""
    values = []
    for score, answer in zip(scores.T, answers.T, strict=True):
        yes, no = answer == 1, answer == 0
        wins = (score[yes, None] - score[no]).sign()[sets[yes, None] == sets[no]]
        values.append(torch.nan if score.isnan().any() else 50 + 50 * float(wins.mean()))
    return torch.tensor(values)


def auc_by_set_alone(fitter: Fitter) -> float:
    """People's answers are shuffled within each set, which leaves only the set to learn. 50 means that it is not."""
    songs = fitter.songs
    shuffled = songs.people.clone()
    for number in songs.sets.unique():
        (rows,) = (songs.sets == number).nonzero(as_tuple=True)
        shuffled[rows] = songs.people[rows[torch.randperm(len(rows))]]
    regression, penalty = fitter.regression(songs.targets)
    _, held_out = regression.fit(shuffled, penalty)
    return float(auc(held_out, shuffled, torch.zeros_like(songs.sets)).nanmean())


def cal500_couplings(data: Path) -> Tensor:
    """`(labels, labels)` between categories, for the labels that CAL500 shares with us, by pseudo-likelihood."""
    table = read_labels(data / "cal500" / "labels.csv")
    # Its ElectricPiano stands for the survey's Synthesizer.
    places = [table.vocabulary.find(c, label.replace("Synthesizer", "ElectricPiano")) for c, label in VOCABULARY.labels]
    ours = torch.tensor([label for label, place in enumerate(places) if place is not None])
    present = torch.tensor(table.present[:, [place for place in places if place is not None]]).float()
    strengths, bias = torch.zeros(len(ours), len(ours), requires_grad=True), present.mean(0).logit().requires_grad_()
    optimiser = torch.optim.Adam([strengths, bias], lr=0.03)
    for _ in range(200):
        with torch.enable_grad():
            upper = strengths.triu(1)
            log_odds = (present - present.mean(0)) @ (upper + upper.T) + bias
            loss = binary_cross_entropy_with_logits(log_odds, present, reduction="sum")
            optimiser.zero_grad()
            (loss + CAL500_PENALTY * upper.square().sum()).backward()
        optimiser.step()
    coupling = torch.zeros(len(VOCABULARY), len(VOCABULARY))
    coupling[ours[:, None], ours] = CAL500_STRENGTH * (upper + upper.T).detach()
    for span in VOCABULARY.spans:
        coupling[span, span] = 0
    return coupling


def log_loss(probabilities: Tensor, answers: Tensor) -> Tensor:
    """`(songs,)` nats, summed over the answers that there are."""
    losses = binary_cross_entropy(probabilities.clamp(1e-4, 1 - 1e-4), answers.nan_to_num(), reduction="none")
    return (losses * ~answers.isnan()).sum(1)


def gain(before: Tensor, after: Tensor, artists: Tensor) -> tuple[float, float]:
    """The fall of a loss `(songs,)` in percent, and half of its 95% interval over artists."""
    falls = torch.zeros(int(artists.max()) + 1).index_add(0, artists, before - after)
    return float(100 * falls.sum() / before.sum()), float(196 * falls.std() * len(falls) ** 0.5 / before.sum())
