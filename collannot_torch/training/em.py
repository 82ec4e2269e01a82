"""Expectation maximisation for all states' mixtures at once, streaming over songs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.utils.data import DataLoader

from collannot_torch.config import GmmSettings
from collannot_torch.errors import CollannotError
from collannot_torch.models.mixtures import coefficients_of, component_shares, is_full, monomials
from collannot_torch.training.pieces import PieceBatches, PieceStore, Product
from collannot_torch.training.run import Run

PSEUDO_STEPS = 1.0
"""Each component starts its sums with this many steps' worth of the background mixture's. So a state with no songs
keeps the background, and no component can collapse onto a few points."""

WHOLE_PASSES = 2
"""The last iterations see every beat. A song's beats resemble each other, so a sample of them does for the others."""

VARIANCE_FLOOR = 1e-4
BACKGROUND_POINTS = 20_000
BACKGROUND_ITERATIONS = 20
MOST_SUMS = 250_000_000
"""2 GB in double precision."""


class States(NamedTuple):
    """Which mixtures each song is fitted to: one for every label and pair."""

    of_songs: Tensor
    """`(songs, labels + pairs)`, and `total` where the state is unknown."""
    total: int


def expect(coefficients: Tensor, terms: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The E step: sums of monomials `(pieces, mixtures, components, terms)`, log likelihoods `(pieces, mixtures)`."""
    shares, total, log_density = component_shares(coefficients, terms)
    responsibilities = shares.mul_(weights[:, None, None] / total)
    sums = torch.bmm(responsibilities.flatten(1, 2), terms).unflatten(1, shares.shape[1:3])
    return sums, (log_density[:, :, 0] * weights[:, None]).sum(2)


def maximise(sums: Tensor, dims: int) -> Tensor:
    """The M step, from sums of monomials `(..., components, terms)` to coefficients of the same shape."""
    counts = sums[..., 0]
    means, squares = (sums[..., 1:] / counts[..., None]).tensor_split([dims], -1)
    if is_full(sums, dims):
        covariances = squares.unflatten(-1, (dims, dims)) - means[..., :, None] * means[..., None, :]
        covariances = covariances + VARIANCE_FLOOR * torch.eye(dims, device=sums.device)
    else:
        covariances = (squares - means.square()).clamp(min=0) + VARIANCE_FLOOR
    return coefficients_of(counts / counts.sum(-1, keepdim=True), means, covariances).float()


def fit_background(points: Tensor, settings: GmmSettings) -> Tensor:
    """One mixture of all music, from which every state's starts: its components' mean monomials."""
    terms = monomials(points, settings.covariance == "full")
    overall = terms.mean(0).double()
    centres = points[torch.randint(len(points), (settings.components,))]
    nearest = one_hot(torch.cdist(points, centres).argmin(1), len(centres))
    sums = overall + nearest.T.float() @ terms
    for _ in range(BACKGROUND_ITERATIONS):
        expected, _ = expect(maximise(sums, points.shape[1])[None], terms[None], torch.ones_like(terms[None, :, 0]))
        sums = overall + expected[0, 0]
    return sums / sums[:, :1]


class ExpectationMaximisation(LightningModule):
    """One epoch is one iteration. A song is in one state of each label and pair, and only those are computed."""

    coefficients: Tensor
    sums: Tensor
    """`(folds, states + 1, components, terms)`. The extra state takes songs for which a label is unknown."""
    prior: Tensor
    states: Tensor
    folds: Tensor

    def __init__(self, background: Tensor, states: States, folds: Tensor, dims: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.dims = dims
        self.unused = nn.Parameter(torch.zeros(()))  # DDP refuses a module without parameters.
        self.register_buffer("states", states.of_songs, persistent=False)
        self.register_buffer("folds", folds, persistent=False)
        self.register_buffer("prior", PSEUDO_STEPS * background)
        self.register_buffer("sums", background.new_zeros(int(folds.max()) + 1, states.total + 1, *background.shape))
        self.register_buffer("coefficients", maximise(self.sums[0] + self.prior, dims))

    def on_train_epoch_start(self) -> None:
        self.sums.zero_()
        self.likelihood = self.sums.new_zeros(())

    @torch.no_grad()
    def training_step(self, batch: list[Product]) -> None:
        slots = self.sums.shape[1]
        for points, weights, songs in batch:
            states = self.states[songs]
            terms = monomials(points, is_full(self.sums, self.dims))
            coefficients = self.coefficients.index_select(0, states.flatten()).unflatten(0, states.shape)
            sums, likelihoods = expect(coefficients, terms, weights)
            places = self.folds[songs, None] * slots + states
            self.sums.flatten(0, 1).index_add_(0, places.flatten(), sums.flatten(0, 1).double())
            self.likelihood += (likelihoods * (states < slots - 1)).sum()

    def on_train_epoch_end(self) -> None:
        self.sums = self.trainer.strategy.reduce(self.sums, reduce_op="sum")
        self.coefficients = maximise(self.sums.sum(0) + self.prior, self.dims)
        likelihood = self.trainer.strategy.reduce(self.likelihood, reduce_op="sum") / self.sums[:, :-1, :, 0].sum()
        if self.logger is not None:
            metrics: dict[str, Any] = {"em/log likelihood per step": likelihood}  # A float would wait for the GPU.
            self.logger.log_metrics(metrics, self.current_epoch)

    def configure_optimizers(self) -> None:
        return None

    def fitted(self, without_fold: int | None = None) -> Tensor:
        """The states' coefficients, perhaps as the last M step would have made them without one fold's songs."""
        kept = sum(sums[:-1] for fold, sums in enumerate(self.sums) if fold != without_fold)
        return maximise(self.prior + kept, self.dims)


def fit_mixtures(
    songs: Iterable[Tensor], states: States, folds: Tensor, settings: GmmSettings, run: Run
) -> ExpectationMaximisation:
    """`songs` are `(steps, dims)` each, and are read once. `folds` `(songs,)` are those that `fitted` can leave out."""
    store = PieceStore(songs)
    terms = monomials(torch.empty(store.dims), settings.covariance == "full").numel()
    if (int(folds.max()) + 1) * states.total * settings.components * terms > MOST_SUMS:
        raise CollannotError(
            f"{states.total:,} mixtures of {settings.components} {settings.covariance} Gaussians in {store.dims} "
            "dimensions are too large to fit; lower gmm.variance or gmm.components, or raise pair_threshold"
        )
    background = fit_background(store.sample(BACKGROUND_POINTS).to(run.device), settings)
    em = ExpectationMaximisation(background, states, folds, store.dims)
    components = states.of_songs.shape[1] * settings.components
    batches = PieceBatches(store, components, terms, run, lambda: em.current_epoch < settings.iterations - WHOLE_PASSES)
    run.fit(em, DataLoader(batches, None, pin_memory=run.device.type == "cuda"), "mixtures", settings.iterations)
    return em
