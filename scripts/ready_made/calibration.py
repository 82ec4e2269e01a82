"""From the questions' cues to a CRF whose probabilities are calibrated under the counts and conflicts."""

from typing import NamedTuple

import torch
from collannot_torch.models.readout import couple
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from collannot_torch.inference import Evidence, MeanField, Potentials

from .evidence import CONFLICTS, MIDDLES, QUESTIONS, VOCABULARY, question_loadings

CONFLICT = -10.0
MIDDLE_BAND = 0.7
"""A scale's middle is its likeliest label while the log-odds between its ends lie within this of zero."""

GAIN_PENALTY, COUPLING_PENALTY = 0.5, 15.0
REVEALED = 0.2
"""The share of people's answers that is given away, from which couplings learn to use known labels."""

ITERATIONS = 40


class Crf(NamedTuple):
    weight: Tensor
    """`(cues × questions, labels)`."""
    bias: Tensor
    coupling: Tensor


def by_label(answers: Tensor) -> Tensor:
    """`(songs, labels)` probabilities from answers `(songs, questions)`. Those of the scales' middles are unknown."""
    labels = answers.new_full((len(answers), len(VOCABULARY)), torch.nan)
    for question, answer in zip(QUESTIONS, answers.T, strict=True):
        labels[:, question.label] = answer
        if question.scale:
            labels[:, question.label + 2] = 1 - answer
    return labels


def calibrate(cues: Tensor, targets: Tensor, people: Tensor, prior: Tensor | None) -> Crf:
    """`cues` `(songs, cues, questions)` are held out. Each label hears only its own question's.

    Couplings are learnt between categories, for labels that people gave, on top of the `prior` ones.
    """
    mean_field, loadings, labels = MeanField(VOCABULARY, iterations=2), question_loadings(), len(VOCABULARY)
    categories = mean_field.counts.category
    targets, said = by_label(targets), ~by_label(people).isnan()
    pairs = said.any(0)[:, None] & said.any(0) & (categories[:, None] < categories)
    edges = pairs.nonzero()
    prior = torch.zeros(labels, labels) if prior is None else prior
    fixed = prior + couple(torch.full((len(CONFLICTS),), CONFLICT), torch.tensor(CONFLICTS), labels)
    rates = targets.nanmean(0).nan_to_num()

    known = said & (torch.rand(len(targets), len(VOCABULARY.categories)) < REVEALED)[:, categories]
    known[:, MIDDLES] = True  # Absent: the evidence only ever chooses between a scale's ends.
    evidence, scored = Evidence(targets > 0.5, known), ~targets.isnan() & ~known
    shares = loadings.abs().sum(0)

    centres, spreads = cues.mean(0), cues.std(0).clamp(min=1e-3)
    standardised = (cues - centres) / spreads
    gains, strengths = torch.ones(cues.shape[1:], requires_grad=True), torch.zeros(len(edges), requires_grad=True)
    offsets = rates[[question.label for question in QUESTIONS]].logit().requires_grad_()

    def unfold() -> tuple[Tensor, Tensor]:
        """Couplings act on departures from the base rates, which eases the optimisation."""
        coupling = couple(strengths, edges, labels)
        return offsets @ loadings - (coupling + prior) @ rates, coupling + fixed

    def loss() -> Tensor:
        optimiser.zero_grad()
        bias, coupling = unfold()
        log_odds = mean_field(Potentials((standardised * gains).sum(1) @ loadings + bias, coupling), evidence)
        losses = binary_cross_entropy_with_logits(log_odds, targets.nan_to_num(), reduction="none")
        total = (losses * scored * shares).sum()
        total = total + GAIN_PENALTY * gains.square().sum() + COUPLING_PENALTY * strengths.square().sum()
        total.backward()
        return total

    optimiser = torch.optim.LBFGS([gains, offsets, strengths], max_iter=ITERATIONS, line_search_fn="strong_wolfe")
    with torch.enable_grad():
        optimiser.step(loss)

    bias, coupling = (tensor.detach() for tensor in unfold())
    weight = ((gains.detach() / spreads)[..., None] * loadings).flatten(0, 1)
    bias = bias - centres.flatten() @ weight
    bias[MIDDLES] = MIDDLE_BAND / 2
    return Crf(weight, bias, coupling)
