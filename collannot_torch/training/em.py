"""Expectation maximisation for all states' mixtures at once, streaming over songs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from collannot_torch.config import GmmSettings
from collannot_torch.models.mixtures import coefficients_of, component_shares, monomials
from collannot_torch.training.run import Run

PSEUDO_STEPS = 1.0
"""Each component starts its sums with this many steps' worth of the background mixture's. So a state with no songs
keeps the background, and no component can collapse onto a few points."""

VARIANCE_FLOOR = 1e-4
BACKGROUND_POINTS = 20_000
BACKGROUND_ITERATIONS = 20
PIECE_STEPS = 256
BATCH_SHARES = {"cpu": 400_000, "cuda": 100_000_000}
"""Component densities in one product: what fits a CPU's cache, or keeps a GPU busy."""
PRODUCTS_PER_BATCH = {"cpu": 64, "cuda": 1}


class Pieces(NamedTuple):
    """Stretches of songs, padded to one length."""

    points: Tensor
    """`(pieces, steps, dims)`."""
    weights: Tensor
    """`(pieces, steps)`, zero for padding."""
    songs: Tensor
    """`(pieces,)`."""


def expect(coefficients: Tensor, terms: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The E step: sums of monomials `(pieces, mixtures, components, terms)`, log likelihoods `(pieces, mixtures)`."""
    shares, total, log_density = component_shares(coefficients, terms)
    responsibilities = shares.mul_(weights[:, None, None] / total)
    sums = torch.bmm(responsibilities.flatten(1, 2), terms).unflatten(1, shares.shape[1:3])
    return sums, (log_density[:, :, 0] * weights[:, None]).sum(2)


def maximise(sums: Tensor, dims: int) -> Tensor:
    """The M step, from sums of monomials to coefficients."""
    counts, means, squares = sums[..., 0], *(sums[..., 1:] / sums[..., :1]).tensor_split([dims], -1)
    if squares.shape[-1] > dims:
        covariances = squares.unflatten(-1, (dims, dims)) - means[..., :, None] * means[..., None, :]
        covariances = covariances + VARIANCE_FLOOR * torch.eye(dims, device=sums.device)
    else:
        covariances = (squares - means.square()).clamp(min=0) + VARIANCE_FLOOR
    return coefficients_of(counts / counts.sum(-1, keepdim=True), means, covariances).float()


def fit_background(points: Tensor, settings: GmmSettings) -> Tensor:
    """One mixture of all music, as each component's mean monomials `(components, terms)`."""
    terms = monomials(points, settings.covariance == "full")
    overall = terms.double().mean(0)
    centres = points[torch.randint(len(points), (settings.components,))]
    nearest = torch.cdist(points, centres).argmin(1)
    sums = overall + nn.functional.one_hot(nearest, len(centres)).T.double() @ terms.double()
    for _ in range(BACKGROUND_ITERATIONS):
        sums = overall + expect(maximise(sums, points.shape[1])[None], terms[None], terms[None, :, 0])[0][0, 0]
    return sums / sums[:, :1]


class ExpectationMaximisation(LightningModule):
    """One epoch is one iteration. A song is in one state of each label and pair, and only those are computed."""

    coefficients: Tensor
    sums: Tensor
    """`(folds, states + 1, components, terms)`. The extra state takes songs for which a label is unknown."""
    background: Tensor
    states: Tensor
    folds: Tensor

    def __init__(self, background: Tensor, states: Tensor, state_count: int, folds: Tensor, dims: int) -> None:
        """`states` `(songs, labels + pairs)` holds the songs' states, or `state_count` for unknown."""
        super().__init__()
        self.automatic_optimization = False
        self.dims = dims
        self.unused = nn.Parameter(torch.zeros(()))  # DDP refuses a module without parameters.
        self.register_buffer("states", states, persistent=False)
        self.register_buffer("folds", folds, persistent=False)
        self.register_buffer("background", PSEUDO_STEPS * background)
        self.register_buffer("sums", background.new_zeros(int(folds.max()) + 1, state_count + 1, *background.shape))
        self.register_buffer("coefficients", maximise(self.sums[0] + self.background, dims))

    def on_train_epoch_start(self) -> None:
        self.running = torch.zeros_like(self.sums)
        self.likelihood = self.sums.new_zeros(())

    @torch.no_grad()
    def training_step(self, batch: list[Pieces]) -> None:
        count = self.sums.shape[1]
        for points, weights, songs in batch:
            states = self.states[songs]
            terms = monomials(points, full=self.sums.shape[-1] > 1 + 2 * self.dims)
            sums, likelihoods = expect(self.coefficients[states], terms, weights)
            slots = (self.folds[songs, None] * count + states).flatten()
            self.running.flatten(0, 1).index_add_(0, slots, sums.flatten(0, 1).double())
            self.likelihood += (likelihoods * (states < count - 1)).sum()

    def on_train_epoch_end(self) -> None:
        self.sums = self.trainer.strategy.reduce(self.running, reduce_op="sum")
        self.coefficients = maximise(self.sums.sum(0) + self.background, self.dims)
        likelihood = self.trainer.strategy.reduce(self.likelihood, reduce_op="sum") / self.sums[:, :-1, :, 0].sum()
        if self.logger is not None:
            self.logger.log_metrics({"em/log likelihood per step": likelihood}, self.current_epoch)

    def configure_optimizers(self) -> None:
        return None

    def fitted(self, without_fold: int | None = None) -> Tensor:
        """The states' coefficients, perhaps as the last M step would have made them without one fold's songs."""
        kept = [fold for fold in range(len(self.sums)) if fold != without_fold]
        return maximise(self.sums[kept, :-1].sum(0) + self.background, self.dims)


class PieceBatches(Sequence[list[Pieces]]):
    """One process's share of all songs, cut into pieces and sorted by length so that little is padding."""

    def __init__(self, songs: Sequence[Tensor], shares_per_step: int, run: Run) -> None:
        self.songs = songs
        pieces = [
            (song, int(start), int(end))
            for song, points in enumerate(songs)
            for start, end in pairwise(np.linspace(0, len(points), 1 + -(-len(points) // PIECE_STEPS)).round())
        ]
        pieces.sort(key=lambda piece: piece[1] - piece[2])
        products, start = [], 0
        while start < len(pieces):
            longest = pieces[start][2] - pieces[start][1] + songs[0].shape[1] * 4  # Its coefficients and sums too.
            count = max(1, BATCH_SHARES[run.device.type] // (longest * shares_per_step))
            products.append(pieces[start : start + count])
            start += count
        batches = -(-len(products) // (PRODUCTS_PER_BATCH[run.device.type] * run.processes))
        self.batches = [products[run.rank :: run.processes][batch::batches] for batch in range(batches)]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> list[Pieces]:  # type: ignore[override]
        return [self._pad(product) for product in self.batches[index]]

    def _pad(self, pieces: list[tuple[int, int, int]]) -> Pieces:
        points = nn.utils.rnn.pad_sequence([self.songs[song][start:end] for song, start, end in pieces], True)
        songs, starts, ends = torch.tensor(pieces).T
        return Pieces(points, (torch.arange(points.shape[1]) < (ends - starts)[:, None]).float(), songs)


def fit_mixtures(
    songs: Sequence[Tensor], states: Tensor, state_count: int, folds: Tensor, settings: GmmSettings, run: Run
) -> ExpectationMaximisation:
    """`songs` are `(steps, dims)` each, and are read a few at a time."""
    per_song = -(-BACKGROUND_POINTS // len(songs))
    sample = torch.cat([points[torch.randperm(len(points))[:per_song]] for points in songs])
    background = fit_background(sample.to(run.device), settings)
    em = ExpectationMaximisation(background, states, state_count, folds, sample.shape[1])
    batches = PieceBatches(songs, states.shape[1] * settings.components, run)
    loader: DataLoader[list[Pieces]] = DataLoader(batches, batch_size=None, pin_memory=run.device.type == "cuda")  # type: ignore[arg-type]
    run.fit(em, loader, "mixtures", settings.iterations)
    return em
