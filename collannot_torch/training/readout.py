"""Set up the gradient training of a `Readout` on cross-fitted vectors (Duan et al. 2008, Eq. 8 to 11)."""

import logging
import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from collannot_torch.config import Config
from collannot_torch.labels import LabelTable, select_pairs
from collannot_torch.models.layers import MOST_COUPLED_LABELS, Readout
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Targets
from collannot_torch.training.gradient import GradientTraining
from collannot_torch.training.moments import Moments

logger = logging.getLogger(__name__)

PENALTIES = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
"""Every penalty multiplies a sum of squares, which is added to the loss summed over all songs and labels."""

GAIN_PENALTY = 5.0
"""The penalty on a label's departure from the gain that all labels give their own score."""

ALIKE_PENALTY = 100.0
VALUE_PENALTY = 30.0
FOLDS = 3
MOST_SONGS = 3000
STEPS = 50


def choose_edges(table: LabelTable, config: Config) -> Tensor:
    """The pairs of labels that are modelled, `(edges, 2)`."""
    if config.collective and len(table.vocabulary) <= MOST_COUPLED_LABELS:
        return torch.tensor(select_pairs(table, config.pair_threshold)).triu().nonzero()
    if config.collective:
        logger.warning(f"With more than {MOST_COUPLED_LABELS} labels, each is learnt without couplings to the others")
    return torch.empty(0, 2, dtype=torch.long)


def readout_training(
    tagger: Tagger, vectors: Tensor, targets: Targets, penalty_factor: float = 1.0, *, alike: bool = False
) -> GradientTraining:
    """Standardise the readout's input, and choose on inner splits how much a label learns from the whole vector.

    With `alike`, labels share one curve from score to log-odds unless many songs tell them apart. A few examples of
    each would only add noise to a ranking that the scores already have.
    """
    readout, settings = tagger.model.get_submodule("readout"), tagger.header.config.crf
    assert isinstance(readout, Readout)
    vectors, labels = vectors[:, : len(readout.standardise.mean)], targets.labels()
    moments = Moments(vectors.split(4096))
    spread, extra = moments.deviation.clone(), slice(len(targets.means), None)
    spread[extra] = spread[extra].square().mean().sqrt()  # Whitening principal components would amplify noise.
    readout.standardise.mean, readout.standardise.scale = moments.mean, moments.inverse(spread)
    readout.base_rates = labels.means.clone()
    readout.bias.copy_(labels.means.logit())
    scores = slice(len(labels.means))
    if alike := alike and len(labels.means) > 1:
        readout.standardise.mean[scores] = moments.mean[scores].mean()
        readout.standardise.scale[scores] = 1 / spread[scores].square().mean().sqrt()
        readout.bias.fill_(labels.means.mean().logit())
    shared = 0.0 if readout.weight is None else penalty_factor * choose_penalty(readout.standardise(vectors), labels)

    rate, slow = settings.learning_rate, settings.learning_rate / math.sqrt(vectors.shape[1])
    parts = [
        (readout.bias, rate, 0.0),
        (readout.common_gain, rate, 0.0),
        (readout.gain, rate, ALIKE_PENALTY if alike else GAIN_PENALTY),
        (readout.weight, slow, shared),
        (readout.edge_bias, rate / 2, settings.edge_penalty),
        (readout.edge_weight, slow, 4 * shared),
        (readout.value_bias, slow, 0.0),
        (readout.value_weight, slow, VALUE_PENALTY),
    ]
    kept = [(parameter, own, penalty) for parameter, own, penalty in parts if parameter is not None]

    def total_penalty() -> Tensor:
        terms = [penalty * parameter.square().sum() for parameter, _, penalty in kept]
        terms += [ALIKE_PENALTY * (readout.bias - readout.bias.mean()).square().sum()] if alike else []
        return torch.stack(terms).sum() / len(vectors)

    return GradientTraining(
        tagger,
        learning_rate=rate,
        parameter_groups=[{"params": [parameter], "lr": own, "betas": (0.85, 0.99)} for parameter, own, _ in kept],
        penalty=total_penalty,
    )


def choose_penalty(vectors: Tensor, targets: Targets) -> float:
    """The penalty with the lowest held-out loss, for standardised `vectors` that start with a score per label.

    The search uses independent logistic regressions, which cost a fraction of the CRF and want nearly the same penalty.
    """
    rows = torch.randperm(len(vectors))[:MOST_SONGS]
    vectors, present, known = vectors[rows], targets.columns[rows], targets.known[rows]
    penalties = vectors.new_tensor(PENALTIES)
    losses = torch.zeros_like(penalties)
    for fold in range(FOLDS):
        held_out = targets.groups[rows] % FOLDS == fold
        log_odds = _regress(vectors, present, known & ~held_out[:, None], targets.means, penalties)[held_out]
        truth = present[held_out, None].expand_as(log_odds)
        loss = binary_cross_entropy_with_logits(log_odds, truth, reduction="none")
        losses += (loss * known[held_out, None]).sum((0, 2))
    return PENALTIES[int(losses.argmin())]


def _regress(vectors: Tensor, present: Tensor, used: Tensor, base_rates: Tensor, penalties: Tensor) -> Tensor:
    """Log-odds `(songs, penalties, labels)` by Nesterov's descent, scaled by the curvature along principal axes."""
    songs, labels = present.shape
    variances, axes = torch.linalg.eigh(vectors.T @ vectors / songs)
    rotated, own = vectors @ axes, vectors[:, None, :labels]
    curvature = 3 * used.sum(0).clamp(min=1) * (2 * base_rates * (1 - base_rates)).clamp(max=0.25)
    weight_curvature = variances.clamp(min=0)[:, None, None] * curvature + 2 * penalties[:, None]

    def log_odds(bias: Tensor, gain: Tensor, weight: Tensor) -> Tensor:
        return (rotated @ weight.flatten(1)).unflatten(1, bias.shape).addcmul_(own, gain).add_(bias)

    bias = base_rates.logit().expand(len(penalties), -1)
    ahead: tuple[Tensor, ...]
    ahead = current = (bias, torch.zeros_like(bias), torch.zeros_like(weight_curvature))
    for step in range(STEPS):
        bias, gain, weight = ahead
        error = log_odds(*ahead).sigmoid_().sub_(present[:, None]).mul_(used[:, None])
        gain_slope = (error * own).sum(0) + 2 * GAIN_PENALTY * (gain - gain.mean(1, keepdim=True))
        weight_slope = (rotated.T @ error.flatten(1)).view_as(weight) + 2 * penalties[:, None] * weight
        moved = (
            bias - error.sum(0) / curvature,
            gain - gain_slope / (curvature + 2 * GAIN_PENALTY),
            weight - weight_slope / weight_curvature,
        )
        momentum = step / (step + 3)
        ahead, current = tuple(new + momentum * (new - old) for new, old in zip(moved, current, strict=True)), moved
    return log_odds(*current)
