"""Train the weighted vote of Sordo et al. 2011: select features, remember the songs, weigh the distance's parts."""

import logging
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, normalize

from collannot_torch.config import Config
from collannot_torch.models.distances import DISTANCES
from collannot_torch.models.knn import Placement, Places, WeightedVote, columns_of
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Targets
from collannot_torch.training.datamodule import SongDataModule
from collannot_torch.training.gradient import GradientTraining
from collannot_torch.training.moments import Moments, fit_projection
from collannot_torch.training.ridge import fit_ridge
from collannot_torch.training.run import Run

logger = logging.getLogger(__name__)

SCORED_SONGS = 10_000
"""Scoring a training song costs a distance to all others, so only a sample is held out in turn."""

SAMPLE_SONGS = 1200
WEIGHT_STEPS = 40
LEARNING_RATE = 0.15

PRIOR_VOTE = 0.02
"""The share of a soft vote that goes to the base rates, so that no label is ever ruled out."""

LEAST_SPREAD = 1e-5
"""A part whose distances differ less than this says nothing, and gets no weight."""


def prepare_vote(data: SongDataModule, config: Config, run: Run) -> tuple[GradientTraining, SongDataModule]:
    """The vote is complete as it is returned, and its module has nothing to train."""
    targets, songs = Targets.of(data.train, run.device), len(data.train.table)
    header = data.header(config, songs=songs, landmarks=min(songs, config.kernel.landmarks), components=1)
    placement = Placement(header).to(run.device)
    batches = [placement.measure(streams) for streams in data.train.batches(header.layout, run.device)]
    measured = {name: torch.cat([batch.pop(name) for batch in batches]) for name in list(batches[0])}
    if placement.classifiers is not None:
        # Held out, or the training songs would carry their own labels in their descriptors.
        measured["semantic"] = fit_ridge(
            placement.classifiers, measured["descriptors"].clone(), targets.labels()
        ).clamp(0, 1)
    moments = Moments(columns_of(measured).split(4096), with_covariance=True)
    placement.projection = fit_projection(moments, moments.range, config.knn.variance)  # Columns are scaled to 0–1.
    places = placement.place(measured)

    header = replace(header, sizes=header.sizes | {"components": places["pca"].shape[1]})
    model = WeightedVote(header).to(run.device)
    model.placement, model.known, model.votes.data = placement, targets.known, targets.columns
    for part, place in places.items():
        model.register_buffer(part, place)
    if config.knn.distance == "hybrid":
        model.weights, shares = fit_weights(places, targets)
        used = ", ".join(f"{part} {share:.0%}" for part, share in zip(places, shares.tolist(), strict=True))
        lacking = ", ".join(part for part in DISTANCES if part not in places)
        logger.info(f"The hybrid distance uses {used}" + (f"; the features do not supply {lacking}" if lacking else ""))

    tagger, rows = Tagger(header, model).to(run.device), torch.randperm(songs)[:SCORED_SONGS].sort().values
    vectors = model.held_out(rows.to(run.device), targets.groups)
    return GradientTraining(tagger, parameter_groups=[]), data.cross_fitted(tagger, vectors, rows.numpy())


def fit_weights(places: Places, targets: Targets) -> tuple[Tensor, Tensor]:
    """Bring the parts to one spread, and weigh them so that a soft vote of other artists predicts the labels best.

    Returns the weights, and each part's share.
    """
    targets = targets.labels()
    rows = torch.randperm(len(targets.groups))[:SAMPLE_SONGS]
    distances = torch.stack([DISTANCES[part](place[rows], place[rows]) for part, place in places.items()], 2)
    spreads = distances.std((0, 1))
    scales = torch.where(spreads > LEAST_SPREAD, 1 / spreads, 0)
    distances *= scales
    present, known = targets.columns[rows], targets.known[rows].float()
    barred = -1e4 * (targets.groups[rows, None] == targets.groups[rows])

    log_weights = distances.new_zeros(len(places), requires_grad=True)
    optimiser = torch.optim.Adam([log_weights], lr=LEARNING_RATE)
    with torch.enable_grad():
        for _ in range(WEIGHT_STEPS):
            votes = (barred - distances @ log_weights.exp()).softmax(1)
            probabilities = (votes @ present + PRIOR_VOTE * targets.means) / (votes @ known + PRIOR_VOTE)
            optimiser.zero_grad()
            binary_cross_entropy(probabilities.clamp(max=1), present, known).backward()
            optimiser.step()
    shares = normalize(log_weights.detach().exp() * (scales > 0), p=1, dim=0)
    return shares * scales, shares
