"""Train the four methods of Duan et al. 2008."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from collannot_torch.extraction import SongStore
from collannot_torch.labels import group_folds
from collannot_torch.models.anchor_crf import AnchorCrf, characteristics
from collannot_torch.models.gmm import BeatLikelihoods, GmmAnnotator
from collannot_torch.streams import Steps, collate, in_batches, separate, side_by_side
from collannot_torch.training.crf import fit_readout
from collannot_torch.training.em import fit_mixtures
from collannot_torch.training.job import Fitted, Job
from collannot_torch.training.moments import Moments, fit_projection

CROSS_FIT_FOLDS = 10


def fit_gmm(model: GmmAnnotator, job: Job) -> Fitted:
    model.edges = job.edges
    states, sizes = states_of(job.present, job.known, job.edges)
    counts = states.flatten().bincount(minlength=int(sizes.sum()) + 1)[:-1] + 0.5
    model.log_prior = torch.cat([(part / part.sum()).log() for part in counts.split(sizes.tolist())])
    mean_beats, likelihoods = fit_likelihoods(model.likelihoods, states, int(sizes.sum()), job)
    support = model.support(likelihoods)
    return Fitted(fit_readout(model.calibration, support, job, shared=False), mean_beats[job.watched])


def fit_anchor_crf(model: AnchorCrf, job: Job) -> Fitted:
    states, sizes = states_of(job.present, job.known, job.edges[:0])
    mean_beats, likelihoods = fit_likelihoods(model.likelihoods, states, int(sizes.sum()), job)
    vectors = characteristics(mean_beats, likelihoods)
    return Fitted(fit_readout(model.readout, vectors, job), vectors[job.watched])


def states_of(present: Tensor, known: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """Each song's state of each label and pair, in the order of `BeatLikelihoods`, and how many states each has.

    An unknown state is one past the last.
    """
    first, second = edges.T
    values = torch.cat([present.long(), 2 * present[:, first] + present[:, second]], 1)
    sizes = torch.tensor([2] * present.shape[1] + [4] * len(edges), device=present.device)
    states = values + sizes.cumsum(0) - sizes
    return states.where(torch.cat([known, known[:, first] & known[:, second]], 1), sizes.sum()), sizes


def fit_likelihoods(model: BeatLikelihoods, states: Tensor, state_count: int, job: Job) -> tuple[Tensor, Tensor]:
    """Fit PCA and mixtures. Returns each song's mean beat, and its likelihoods under mixtures without its artist.

    Mixtures that were fitted on a song make it look better than a new song will, and what is trained on their
    likelihoods would trust them too much.
    """
    moments = Moments((beats.values[beats.mask] for beats in _beats(job)), with_covariance=True)
    fit_projection(model.projection, moments, moments.deviation, job.config.gmm.variance)
    projected = ({"beats": Steps(model.projection(beats.values), beats.lengths)} for beats in _beats(job))
    songs = SongStore(song for batch in projected for song in separate(batch))

    folds = group_folds(job.corpus.inner_groups(), CROSS_FIT_FOLDS, job.config.seed)
    em = fit_mixtures(_Beats(songs), states, state_count, torch.from_numpy(folds), job.config.gmm, job.run)
    means, likelihoods = [], []
    for fold in np.unique(folds):
        model.mixtures.coefficients = em.fitted(without_fold=fold)
        for batch in in_batches((songs[row] for row in np.flatnonzero(folds == fold).tolist()), lambda song: song, 8):
            beats = collate(batch, job.run.device)["beats"]
            means.append(beats.mean())
            likelihoods.append(model.mixtures(beats))
    model.mixtures.coefficients = em.fitted()
    places = np.argsort(np.argsort(folds, kind="stable"))
    return torch.cat(means)[places], torch.cat(likelihoods)[places]


def _beats(job: Job) -> Iterator[Steps]:
    return map(side_by_side, job.batches())


class _Beats(Sequence[Tensor]):
    def __init__(self, songs: SongStore) -> None:
        self.songs = songs

    def __len__(self) -> int:
        return len(self.songs)

    def __getitem__(self, index: int) -> Tensor:  # type: ignore[override]
        return self.songs[index]["beats"]
