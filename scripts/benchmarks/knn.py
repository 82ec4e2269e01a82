"""Ranking a large training set for Sordo's votes and affinities, against scikit-learn's exact neighbours."""

import threading
from collections.abc import Callable, Iterator

import numpy as np
import psutil
import torch
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

from benchmarks.timing import Bench, Row, best_time
from collannot_torch import Category, Vocabulary
from collannot_torch.config import load_config
from collannot_torch.features.streams import Steps
from collannot_torch.models.header import Header, StreamShape
from collannot_torch.models.knn import RANKED, WeightedVote

SONGS, QUERIES, DIMS, LABELS = 100_000, 2000, 30, 40
CONFIG = load_config("sordo-knn")


def remember(songs: np.ndarray, present: np.ndarray) -> WeightedVote:
    """A model whose songs are projected already."""
    vocabulary = Vocabulary((Category("tags", tuple(map(str, range(LABELS))), 0, LABELS),))
    sizes = {"songs": SONGS, "components": DIMS}
    model = WeightedVote(Header(CONFIG, vocabulary, {"features": StreamShape(DIMS, 1)}, False, sizes=sizes))
    model.register_buffer("pca", torch.tensor(songs))
    model.requires_grad_(False).votes.copy_(torch.tensor(present))
    return model


def peer_affinities(songs: np.ndarray, present: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Eq. 1 to the same depth as ours, as a sparse product."""
    order = NearestNeighbors(algorithm="brute").fit(songs).kneighbors(queries, RANKED, return_distance=False)
    rank = np.arange(1, SONGS + 1, dtype=np.float32)
    weights = np.where(rank <= CONFIG.knn.neighbours, 1, rank**-2)
    far = weights[RANKED:].mean()
    starts = RANKED * np.arange(QUERIES + 1)
    near = csr_array((np.tile(weights[:RANKED] - far, QUERIES), order.ravel(), starts), (QUERIES, SONGS))
    return (near @ present.astype(np.float32) + far * present.sum(0)) / weights.sum()


def peak_memory(work: Callable[[], object]) -> int:
    """The most bytes that this process holds meanwhile, its libraries included."""
    worker, peak = threading.Thread(target=work), 0
    worker.start()
    while worker.is_alive():
        peak = max(peak, psutil.Process().memory_info().rss)
        worker.join(0.005)
    return peak


def run(bench: Bench) -> Iterator[Row]:
    random = np.random.default_rng(0)
    points = (random.normal(size=(SONGS + QUERIES, DIMS)) / np.arange(1, DIMS + 1) ** 0.5).astype(np.float32)
    songs, queries, present = points[:SONGS], points[SONGS:], random.random((SONGS, LABELS)) < 0.1
    model, results = remember(songs, present), {}

    def ours() -> None:
        results["ours"] = model({"features": Steps.single(torch.tensor(queries))}).potentials.unary.sigmoid().numpy()

    def peer() -> None:
        results["peer"] = peer_affinities(songs, present, queries)

    memory = peak_memory(ours)
    seconds, peer_seconds = best_time(ours, repeats=2), best_time(peer, repeats=2)
    same = (np.abs(results["ours"] - results["peer"]).max(1) < 1e-4).mean()
    yield Row(
        f"Ranking {SONGS:,} songs for {QUERIES:,} queries (Eq. 1, {DIMS} dimensions)",
        "scikit-learn's NearestNeighbors",
        seconds,
        peer_seconds,
        f"both rank {RANKED:,} deep; {same:.1%} of queries agree within 1e-4; our peak {memory / 1e9:.2f} GB",
    )
