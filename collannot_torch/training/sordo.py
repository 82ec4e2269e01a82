"""Train the weighted vote of Sordo et al. 2011: select features, remember the songs, weigh the distance's parts."""

import logging

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, normalize

from collannot_torch.models.distances import DISTANCES
from collannot_torch.models.knn import WeightedVote
from collannot_torch.models.placement import Placement, Places, columns_of
from collannot_torch.training.job import Fitted, Job
from collannot_torch.training.moments import Moments, fit_projection
from collannot_torch.training.ridge import fit_ridge

logger = logging.getLogger(__name__)

SAMPLE_SONGS = 1200
WEIGHT_STEPS = 40
LEARNING_RATE = 0.15

PRIOR_VOTE = 0.02
"""The share of a soft vote that goes to the base rates, so that no label is ever ruled out."""

LEAST_SPREAD = 1e-5
"""A part whose distances differ less than this says nothing, and gets no weight."""


def fit_weighted_vote(model: WeightedVote, job: Job) -> Fitted:
    places = fit_placement(model.placement, job)
    for part, place in places.items():
        model.register_buffer(part, place)
    model.present, model.known = job.present, job.known
    model.weights = places["pca"].new_ones(1)
    if job.config.knn.distance == "hybrid":
        model.weights, shares = fit_weights(places, job)
        used = ", ".join(f"{part} {share:.0%}" for part, share in zip(places, shares.tolist(), strict=True))
        lacking = ", ".join(part for part in DISTANCES if part not in places)
        logger.info(f"The hybrid distance uses {used}" + (f"; the features do not supply {lacking}" if lacking else ""))
    return Fitted(model.held_out(job.watched, job.groups), places["pca"][job.watched])


def fit_placement(placement: Placement, job: Job) -> Places:
    """Fit the classifiers and the PCA of columns scaled to 0–1. Returns the training songs' places."""
    batches = [placement.measure(streams) for streams in job.batches()]
    measured = {name: torch.cat([batch.pop(name) for batch in batches]) for name in list(batches[0])}
    if placement.classifiers is not None:
        # Held out, or the training songs would carry their own labels in their descriptors.
        descriptors = measured["descriptors"].clone()
        measured["semantic"] = fit_ridge(placement.classifiers, descriptors, [descriptors.shape[1]], job).clamp(0, 1)
    moments = Moments(columns_of(measured).split(4096), with_covariance=True)
    fit_projection(placement.projection, moments, moments.range, job.config.knn.variance)
    return placement.place(measured)


def fit_weights(places: Places, job: Job) -> tuple[Tensor, Tensor]:
    """Bring the parts to one spread, and weigh them so that a soft vote of other artists predicts the labels best.

    Returns the weights, and each part's share.
    """
    rows = torch.randperm(len(job.groups))[:SAMPLE_SONGS]
    distances = torch.stack([DISTANCES[part](place[rows], place[rows]) for part, place in places.items()], 2)
    spreads = distances.std((0, 1))
    scales = torch.where(spreads > LEAST_SPREAD, 1 / spreads, 0)
    distances *= scales
    present, known = job.present[rows].float(), job.known[rows].float()
    barred = -1e4 * (job.groups[rows, None] == job.groups[rows])

    log_weights = distances.new_zeros(len(places), requires_grad=True)
    optimiser = torch.optim.Adam([log_weights], lr=LEARNING_RATE)
    with torch.enable_grad():
        for _ in range(WEIGHT_STEPS):
            votes = (barred - distances @ log_weights.exp()).softmax(1)
            probabilities = (votes @ present + PRIOR_VOTE * job.base_rates) / (votes @ known + PRIOR_VOTE)
            optimiser.zero_grad()
            binary_cross_entropy(probabilities.clamp(max=1), present, known).backward()
            optimiser.step()
    shares = normalize(log_weights.detach().exp() * (scales > 0), p=1, dim=0)
    return shares * scales, shares
