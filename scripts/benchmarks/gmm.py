"""Fitting all of a vocabulary's mixtures, against one scikit-learn `GaussianMixture` after another."""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

from benchmarks.timing import Bench, Row, best_time
from collannot_torch.config import load_config
from collannot_torch.features.streams import Steps
from collannot_torch.labels import read_labels
from collannot_torch.training import Corpus, ExpectationMaximisation, SongDataModule, load_songs
from collannot_torch.training.duan import BACKGROUND_POINTS
from collannot_torch.training.em import BACKGROUND_ITERATIONS, States, states_of
from collannot_torch.training.run import Run

SONGS = 120
SEEDS = 3
CONFIG = load_config("duan-gmm")
SETTINGS = CONFIG.gmm


def beats_by_state(songs: list[Tensor], states: States) -> Iterator[tuple[int, Tensor]]:
    for state in range(states.total):
        if rows := (states.of_songs == state).any(1).nonzero()[:, 0].tolist():
            yield state, torch.cat([songs[row] for row in rows])


def fit_ours(corpus: Corpus, fits: list[ExpectationMaximisation]) -> None:
    """Adds a fit with a new seed. Unlike the peer's, its time includes the PCA and each iteration's validation."""
    torch.manual_seed(len(fits))
    data = SongDataModule(corpus)
    fits.append(ExpectationMaximisation(data, CONFIG))
    Run(device=torch.device("cpu")).fit(fits[-1], data, "mixtures", SETTINGS.iterations)


def fit_peer(songs: list[Tensor], states: States, fits: list[dict[int, GaussianMixture]]) -> None:
    """In float32, and spared a k-means for each mixture: like ours, all start from one of all music."""
    sample = np.random.default_rng(len(fits)).permutation(torch.cat(songs).numpy())[:BACKGROUND_POINTS]
    options = {"covariance_type": "diag", "reg_covar": 1e-4, "warm_start": True, "random_state": len(fits)}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        start = GaussianMixture(SETTINGS.components, max_iter=BACKGROUND_ITERATIONS, **options).fit(sample)
        start.set_params(max_iter=SETTINGS.iterations)
        fits.append({state: deepcopy(start).fit(beats.numpy()) for state, beats in beats_by_state(songs, states)})


def run(bench: Bench) -> Iterator[Row]:
    table = read_labels([bench.data / "cal500" / "labels.csv"]).subset(np.arange(SONGS))
    corpus = load_songs(table, None, bench.data / "cal500" / "features.npz")
    ours: list[ExpectationMaximisation] = []
    peers: list[dict[int, GaussianMixture]] = []
    seconds = best_time(partial(fit_ours, corpus, ours), SEEDS)
    songs = [ours[0].model.projection(song["features"]) for song in corpus.songs]
    states = states_of(torch.tensor(table.present), torch.tensor(table.known), torch.empty(0, 2, dtype=torch.long))
    peer_seconds = best_time(partial(fit_peer, songs, states, peers), SEEDS)

    likelihoods, counts = [], []
    for state, beats in beats_by_state(songs, states):
        steps = Steps(beats[None], torch.tensor([len(beats)]))
        own = [float(fit.model.mixtures(steps)[0, state]) for fit in ours]
        likelihoods.append((own, [fit[state].score(beats.numpy()) for fit in peers]))
        counts.append(len(beats))
    own, peer = (f"{side.min():.2f} to {side.max():.2f}" for side in np.average(likelihoods, 0, counts))
    yield Row(
        f"Fitting {len(counts)} GMMs on {sum(map(len, songs)):,} beats of {SONGS} CAL500 songs",
        "scikit-learn's GaussianMixture",
        seconds,
        peer_seconds,
        f"log likelihood per beat over {SEEDS} seeds: ours {own}, its {peer}",
    )
