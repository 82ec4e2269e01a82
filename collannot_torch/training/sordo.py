"""Train the weighted vote of Sordo et al. 2011: select features, remember the songs, weigh the distance's parts."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from collannot_torch.console import say
from collannot_torch.models.knn import PARTS, WeightedVote
from collannot_torch.training.job import Fitted, Job
from collannot_torch.training.moments import Moments, fit_projection
from collannot_torch.training.ridge import fit_ridge

SAMPLE_SONGS = 1200
WEIGHT_STEPS = 40


def fit_weighted_vote(model: WeightedVote, job: Job) -> Fitted:
    placement = model.placement
    measured = zip(*map(placement.measure, job.batches()), strict=True)
    descriptors, probabilities, *others = (torch.cat(column) for column in measured)
    if placement.classifiers is not None:
        # Held out, or the training songs would carry their own labels in their descriptors.
        probabilities = fit_ridge(placement.classifiers, descriptors.clone(), [descriptors.shape[1]], job).clamp(0, 1)
    moments = Moments(torch.cat([descriptors, probabilities], 1).split(4096), with_covariance=True)
    fit_projection(placement.projection, moments, moments.range, job.config.knn.variance)

    places = dict(zip(placement.parts, placement.place(descriptors, probabilities, *others), strict=True))
    for part, place in places.items():
        setattr(model, part, place)
    model.present, model.known = job.present, job.known
    model.weights = descriptors.new_ones(1)
    if job.config.knn.distance == "hybrid":
        model.weights, shares = fit_weights(places, job)
        used = ", ".join(f"{part} {share:.0%}" for part, share in zip(places, shares.tolist(), strict=True))
        lacking = [part for part in PARTS if part not in places]
        say(f"The hybrid distance uses {used}" + (f"; the features do not supply {', '.join(lacking)}" * bool(lacking)))
    return Fitted(model.held_out(job.watched, job.groups), places["pca"][job.watched])


def fit_weights(places: dict[str, Tensor], job: Job) -> tuple[Tensor, Tensor]:
    """Bring the parts to one spread, and weigh them so that a soft vote of other artists predicts the labels best.

    Returns the weights, and each part's share.
    """
    rows = torch.randperm(len(job.groups))[:SAMPLE_SONGS]
    distances = torch.stack([PARTS[part](place[rows], place[rows]).float() for part, place in places.items()], 2)
    spreads = distances.std((0, 1)).clamp(min=1e-9)
    distances /= spreads
    present, known = job.present[rows].float(), job.known[rows].float()
    barred = -1e4 * (job.groups[rows, None] == job.groups[rows])
    log_weights = distances.new_zeros(len(places), requires_grad=True)
    optimiser = torch.optim.Adam([log_weights], lr=0.15)
    with torch.enable_grad():
        for _ in range(WEIGHT_STEPS):
            votes = (barred - distances @ log_weights.exp()).softmax(1)
            shares = (votes @ present + 0.02 * job.base_rates) / (votes @ known + 0.02)
            optimiser.zero_grad()
            binary_cross_entropy(shares.clamp(max=1), present, known).backward()
            optimiser.step()
    shares = log_weights.detach().softmax(0)
    return shares / spreads, shares
