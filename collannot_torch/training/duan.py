"""Train the four methods of Duan et al. 2008."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from collannot_torch.features.streams import side_by_side
from collannot_torch.inference import Decoder
from collannot_torch.labels import group_folds
from collannot_torch.models.anchor_crf import AnchorCrf, characteristics
from collannot_torch.models.gmm import BeatLikelihoods, GmmAnnotator
from collannot_torch.training.crf import fit_readout
from collannot_torch.training.em import States, fit_mixtures
from collannot_torch.training.job import Fitted, Job
from collannot_torch.training.moments import Moments, fit_projection

CROSS_FIT_FOLDS = 10
BEAT_COUNTS = (math.inf, 100, 30, 10, 3)
SAMPLE_SONGS = 1024
SONGS_AT_ONCE = 256


class CrossFitted(NamedTuple):
    """The training songs as the model would see them if their artists were new to it."""

    mean_beats: Tensor
    likelihoods: Tensor
    """`(songs, states)`, per beat."""
    lengths: Tensor


def fit_gmm(model: GmmAnnotator, job: Job) -> Fitted:
    states = states_of(job.present, job.known, job.edges)
    model.edges, model.log_prior = job.edges, log_priors(states, len(job.vocabulary))
    songs = fit_likelihoods(model.likelihoods, states, job)
    fit_most_beats(model, songs, job)
    support = torch.cat([model.support(batch) for batch in songs.likelihoods.split(SONGS_AT_ONCE)])
    return Fitted(fit_readout(model.calibration, support, job, shared=False), songs.mean_beats[job.watched])


def fit_anchor_crf(model: AnchorCrf, job: Job) -> Fitted:
    states = states_of(job.present, job.known, job.edges[:0])
    songs = fit_likelihoods(model.likelihoods, states, job)
    vectors = characteristics(songs.mean_beats, songs.likelihoods)
    return Fitted(fit_readout(model.readout, vectors, job), vectors[job.watched])


def states_of(present: Tensor, known: Tensor, edges: Tensor) -> States:
    """Each song's state of each label and pair, numbered in the order of `BeatLikelihoods`."""
    first, second = edges.T
    values = torch.cat([present.long(), 2 * present[:, first] + present[:, second]], 1)
    known = torch.cat([known, known[:, first] & known[:, second]], 1)
    sizes = [2] * present.shape[1] + [4] * len(edges)
    starts = values.new_tensor([0, *sizes[:-1]]).cumsum(0)
    return States((starts + values).where(known, sum(sizes)), sum(sizes))


def log_priors(states: States, labels: int) -> Tensor:
    """`P(y)` of Eq. 7 for each state. Every state is given half a song."""
    counts = states.of_songs.flatten().bincount(minlength=states.total + 1)[:-1] + 0.5
    tables = counts[: 2 * labels].view(-1, 2), counts[2 * labels :].view(-1, 4)
    return torch.cat([table.log().log_softmax(1).flatten() for table in tables])


def fit_likelihoods(model: BeatLikelihoods, states: States, job: Job) -> CrossFitted:
    """Fit PCA and mixtures, and score each song under mixtures without its artist.

    Mixtures that were fitted on a song make it look better than a new song will, and what is trained on their
    likelihoods would trust them too much.
    """
    moments = Moments((beats.values[beats.mask] for beats in map(side_by_side, job.batches())), with_covariance=True)
    fit_projection(model.projection, moments, moments.deviation, job.config.gmm.variance)

    songs = (
        values[:length]
        for beats in map(model.project, job.batches())
        for values, length in zip(beats.values.cpu(), beats.lengths.tolist(), strict=True)
    )
    folds = group_folds(job.corpus.inner_groups(), CROSS_FIT_FOLDS, job.config.seed)
    em = fit_mixtures(songs, states, torch.from_numpy(folds), job.config.gmm, job.run)

    batches = []
    for fold in np.unique(folds).tolist():
        model.mixtures.coefficients = em.fitted(without_fold=fold)
        for beats, per_beat in map(model, job.corpus.subset(folds == fold).batches(job.layout, job.run.device)):
            batches.append(CrossFitted(beats.mean(), per_beat, beats.lengths))
    model.mixtures.coefficients = em.fitted()
    places = np.argsort(np.argsort(folds, kind="stable"))
    return CrossFitted(*(torch.cat(column)[places] for column in zip(*batches, strict=True)))


def fit_most_beats(model: GmmAnnotator, songs: CrossFitted, job: Job) -> None:
    """Choose how many independent beats a song is worth, by the F of the training songs' cross-fitted labels.

    A song's beats resemble each other. Eq. 5 counts each as fresh evidence, which drowns the prior, and rare labels
    are then said far too often.
    """
    decoder = Decoder(job.vocabulary).to(job.run.device)
    rows = torch.randperm(len(songs.lengths))[:SAMPLE_SONGS]
    present, known = job.present[rows], job.known[rows]
    counts, scores = songs.likelihoods.new_tensor(BEAT_COUNTS), []
    for count in counts:
        model.most_beats = count
        posteriors = (model.posterior(songs.likelihoods[few], songs.lengths[few]) for few in rows.split(SONGS_AT_ONCE))
        chosen = torch.cat([decoder(posterior) for posterior in posteriors]) & known
        scores.append((chosen & present).sum() / (chosen.sum() + present.sum() + 1))
    model.most_beats = counts[torch.stack(scores).argmax()].clone()
