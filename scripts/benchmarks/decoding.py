"""Constrained decoding of CAL500 under Table 1, against an exact integer program for each song."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array, eye_array, vstack
from torch import Tensor

from collannot_torch.config import load_config
from collannot_torch.features.streams import collate
from collannot_torch.inference import Decoder, Potentials
from collannot_torch.labels import load_vocabulary, read_labels
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.training import Corpus, load_songs, train

from .timing import Bench, Row, best_time

CONFIGS = ("duan-collective-crf", "duan-collective-gmm")


def integer_program(vocabulary: Vocabulary, unary: np.ndarray, coupling: np.ndarray) -> partial:
    """One song's problem, with the vocabulary's counts and rules, ready to be solved by HiGHS.

    Each coupled pair gets a continuous z for the product of its labels, bounded only on the side that its sign
    pushes against: z ≤ y and z ≤ y' where it attracts, z ≥ y + y' − 1 where it repels.
    """
    first, second = np.nonzero(np.triu(coupling))
    gains, labels, categories = np.r_[unary, coupling[first, second]], len(unary), vocabulary.categories
    variable = eye_array(len(gains), format="csr")
    one, other, both, attracts = variable[first], variable[second], variable[labels:], gains[labels:] > 0
    implying, implied, rival, other_rival = (
        variable[[vocabulary.place(pair[side]) for pair in pairs]]
        for pairs in (vocabulary.implies, vocabulary.excludes)
        for side in (0, 1)
    )
    at_most_0 = vstack([(both - one)[attracts], (both - other)[attracts], implying - implied])
    at_most_1 = vstack([(one + other - both)[~attracts], rival + other_rival])
    products = vstack([at_most_0, at_most_1])
    members = csr_array(np.array([variable[span].sum(0) for span in vocabulary.spans]))
    lowest = np.r_[[c.fewest for c in categories], np.full(products.shape[0], -np.inf)]
    highest = np.r_[[c.most for c in categories], np.zeros(at_most_0.shape[0]), np.ones(at_most_1.shape[0])]
    return partial(
        milp,
        -gains,
        integrality=np.arange(len(gains)) < labels,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(vstack([members, products], format="csc"), lowest, highest),
        options={"mip_rel_gap": 0},
    )


def solve_exactly(vocabulary: Vocabulary, potentials: Potentials) -> tuple[Tensor, float]:
    """The best annotations, and the seconds spent in the solver alone."""
    unary, coupling = potentials
    coupling = torch.zeros(len(vocabulary), len(vocabulary)) if coupling is None else coupling
    songs = zip(unary.double().numpy(), coupling.double().expand(len(unary), -1, -1).numpy(), strict=True)
    programs = [integer_program(vocabulary, *song) for song in songs]
    start = perf_counter()
    solutions = np.array([program().x[: len(vocabulary)] for program in programs])
    return torch.from_numpy(solutions > 0.5), perf_counter() - start


def taxonomy(genres: int, styles: int) -> Vocabulary:
    """Return genres, as many styles under each, and moods in opposite pairs, all with counts."""
    names = {"genre": genres, "style": genres * styles, "mood": 8}
    counts = {"genre": (1, 2), "style": (0, 3), "mood": (1, 3)}
    return Vocabulary(
        tuple(Category(name, tuple(map(str, range(size))), *counts[name]) for name, size in names.items()),
        implies=tuple((f"style.{style}", f"genre.{style // styles}") for style in range(genres * styles)),
        excludes=(*((f"mood.{mood}", f"mood.{mood + 4}") for mood in range(4)), ("genre.0", "mood.0")),
    )


def load_cal500(data: Path) -> Corpus:
    table = read_labels([data / "cal500" / "labels.csv"], load_vocabulary("duan2008"))
    return load_songs(table, None, data / "cal500" / "features.npz")


def learn_potentials(corpus: Corpus, config: str, overrides: Sequence[str] = ()) -> Potentials:
    """What a model decodes for every song, after training on a quarter of them as in Duan et al. 2008."""
    tagger = train(corpus.subset(range(0, len(corpus.table), 4)), load_config(config, overrides)).cpu()
    with torch.no_grad():
        outputs = [tagger.model(collate([song])) for song in corpus.songs]
    unaries, couplings = zip(*(output.posterior or output.potentials for output in outputs), strict=True)
    return Potentials(torch.cat(unaries), couplings[0] if couplings[0].dim() == 2 else torch.cat(couplings))


def run(bench: Bench) -> Iterator[Row]:
    torch.manual_seed(0)
    for vocabulary in (taxonomy(10, 2), taxonomy(15, 27)):
        decoder, potentials = Decoder(vocabulary), Potentials(2 * torch.randn(500, len(vocabulary)) - 3)
        exact, peer_seconds = solve_exactly(vocabulary, potentials)
        note = f"the same labels for {(decoder(potentials) == exact).all(1).sum()} of 500 songs"
        seconds = best_time(partial(decoder, potentials), repeats=3)
        yield Row(f"Decoding under rules, {len(vocabulary)} labels", "scipy.optimize.milp", seconds, peer_seconds, note)
    corpus = load_cal500(bench.data)
    vocabulary = corpus.table.vocabulary
    decoder = Decoder(vocabulary)
    for config in CONFIGS:
        potentials = learn_potentials(corpus, config)
        exact, peer_seconds = solve_exactly(vocabulary, potentials)
        same = (decoder(potentials) == exact).all(1)
        seconds = best_time(partial(decoder, potentials), repeats=10)
        note = f"the same labels for {same.sum()} of {len(same)} songs"
        yield Row(f"Constrained decoding, Table 1, `{config}`", "scipy.optimize.milp", seconds, peer_seconds, note)
