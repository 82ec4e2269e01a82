"""Train the four methods of Duan et al. 2008."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from collannot_torch.config import Config
from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import side_by_side
from collannot_torch.inference.potentials import full_precision
from collannot_torch.labels import group_folds
from collannot_torch.models.gmm import AnchorCRF, GaussianMixtures, monomials
from collannot_torch.models.inputs import select_streams
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Targets
from collannot_torch.training.datamodule import Batch, SongDataModule
from collannot_torch.training.em import Pieces, expect, fit_background, log_priors, maximise, sample_steps, states_of
from collannot_torch.training.gradient import GradientTraining, hyperparameters
from collannot_torch.training.moments import Moments, fit_projection
from collannot_torch.training.readout import choose_edges, readout_training
from collannot_torch.training.ridge import fit_ridge
from collannot_torch.training.run import Run

PSEUDO_STEPS = 1.0
"""Each component starts its sums with this many steps' worth of the background mixture's. So a state with no songs
keeps the background, and no component can collapse onto a few points."""

WHOLE_PASSES = 2
"""The last iterations see every beat. A song's beats resemble each other, so a sample of them does for the others."""

BACKGROUND_POINTS = 20_000
CROSS_FIT_FOLDS = 10
MOST_SUMS = 250_000_000
"""This many sums take 2 GB in double precision."""

PRODUCT_VALUES = {"cpu": 400_000, "cuda": 100_000_000}
"""The size of one product of the E step: what fits a CPU's cache, or keeps a GPU busy."""

BEAT_COUNTS = (math.inf, 100, 30, 10, 3)
SAMPLE_SONGS = 1024
SONGS_AT_ONCE = 256


class ExpectationMaximisation(LightningModule):
    """Fits the mixtures of a `gmm` or `crf` config, whose PCA and starting point are fitted when it is built.

    One epoch is one iteration, and logs the negative log likelihood per beat as `em/train loss` and `em/valid loss`.
    A song is in one state of each label and pair, and only those mixtures are computed.
    """

    sums: Tensor
    """`(folds, states + 1, components, terms)`. The extra state takes songs for which a label is unknown."""
    totals: Tensor
    """The log likelihood and the number of beats, of the training songs and of the validation songs."""
    prior: Tensor
    folds: Tensor

    @torch.no_grad()
    def __init__(self, data: SongDataModule, config: Config) -> None:
        super().__init__()
        if config.model not in ("gmm", "crf") or not len(data.train.table.vocabulary):
            raise CollannotError("mixtures are fitted for the models `gmm` and `crf`, and need categories of labels")
        corpus, cpu = data.train, torch.device("cpu")
        layout, edges = corpus.layout(config), choose_edges(corpus.table, config)

        def beats() -> Iterator[Tensor]:
            for values, lengths in map(side_by_side, corpus.batches(layout, cpu)):
                yield from (song[:length] for song, length in zip(values, lengths.tolist(), strict=True))

        moments = Moments(
            (own.values[own.mask] for own in map(side_by_side, corpus.batches(layout, cpu))), with_covariance=True
        )
        projection = fit_projection(moments, moments.deviation, config.gmm.variance)
        pairs, dims = edges if config.model == "gmm" else edges[:0], projection.basis.shape[1]
        train, valid = (
            states_of(torch.tensor(own.present), torch.tensor(own.known), pairs)
            for own in (corpus.table, data.valid.table)
        )
        terms = monomials(torch.empty(dims), config.gmm.covariance == "full").numel()
        if CROSS_FIT_FOLDS * train.total * config.gmm.components * terms > MOST_SUMS:
            raise CollannotError(
                f"{train.total:,} mixtures of {config.gmm.components} {config.gmm.covariance} Gaussians in {dims} "
                "dimensions are too large to fit; lower gmm.variance or gmm.components, or raise pair_threshold"
            )
        prior = PSEUDO_STEPS * fit_background(projection(sample_steps(beats, BACKGROUND_POINTS)), config.gmm)
        header = data.header(config, edges=len(edges), components=dims)
        model = GaussianMixtures(header) if config.model == "gmm" else AnchorCRF(header)
        model.projection, model.readout.edges = projection, edges
        if isinstance(model, GaussianMixtures):
            model.log_prior = log_priors(train, model.labels)
        self.tagger, self.model = Tagger(header, model).requires_grad_(False), model
        self.save_hyperparameters(hyperparameters(header.config))

        folds = torch.tensor(group_folds(corpus.inner_groups(), CROSS_FIT_FOLDS, config.seed))
        constants = {"train_states": train.of_songs, "valid_states": valid.of_songs, "folds": folds}
        for name, tensor in (constants | {"totals": prior.new_zeros(2, 2)}).items():
            self.register_buffer(name, tensor, persistent=False)
        self.register_buffer("prior", prior)
        self.register_buffer("sums", prior.new_zeros(int(folds.max()) + 1, train.total + 1, *prior.shape))
        self.clock = nn.Parameter(torch.zeros(()))
        """Lightning counts steps, and so times logs and checkpoints, by an optimiser. This one has nothing to learn."""
        self.maximise()

    def maximise(self, without_fold: int | None = None) -> None:
        """The M step from the last epoch's sums, perhaps without those of one fold's songs."""
        kept = sum(sums[:-1] for fold, sums in enumerate(self.sums) if fold != without_fold)
        maximise(self.model.mixtures, self.prior + kept)

    def on_before_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Pieces:
        header = self.tagger.header
        sketch = not self.training or self.current_epoch < header.config.gmm.iterations - WHOLE_PASSES
        return Pieces.cut(side_by_side(select_streams(batch.streams, header.layout)), batch.rows, batch.weights, sketch)

    def on_train_epoch_start(self) -> None:
        self.sums.zero_()
        self.totals.zero_()

    def training_step(self, pieces: Pieces, index: int) -> Tensor:
        for rows, sums in self._expect(pieces, self.get_buffer("train_states"), self.totals[0]):
            places = self.folds[rows, None] * self.sums.shape[1] + self.get_buffer("train_states")[rows]
            self.sums.flatten(0, 1).index_add_(0, places.flatten(), sums.flatten(0, 1).double())
        if index + 1 == self.trainer.num_training_batches:  # Validation and checkpoints come before the epoch's end.
            self.sums, self.totals = (
                self.trainer.strategy.reduce(x, reduce_op="sum") for x in (self.sums, self.totals)
            )
            self.maximise()
            self.log(
                "em/train loss", -self.totals[0, 0] / self.totals[0, 1], on_step=False, on_epoch=True, batch_size=1
            )
        return 0 * self.clock

    def validation_step(self, pieces: Pieces) -> None:
        for _ in self._expect(pieces, self.get_buffer("valid_states"), self.totals[1]):
            pass

    def on_validation_epoch_end(self) -> None:
        self.log("em/valid loss", -self.totals[1, 0] / self.totals[1, 1])

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD([self.clock], lr=0)

    @torch.no_grad()
    def calibration(self, data: SongDataModule) -> tuple[GradientTraining, SongDataModule]:
        """The next stage, which trains the CRF on each song's likelihoods under mixtures without its artist.

        Mixtures that were fitted on a song make it look better than a new song will, and what is trained on their
        likelihoods would trust them too much.
        """
        model, header, targets = self.model, self.tagger.header, Targets.of(data.train, self.device)
        heard: list[tuple[Tensor, Tensor, Tensor]] = []
        folds = self.folds.cpu().numpy()
        for fold in np.unique(folds).tolist():
            self.maximise(without_fold=fold)
            heard += map(model.listen, data.train.subset(folds == fold).batches(header.layout, self.device))
        self.maximise()
        places = np.argsort(np.argsort(folds, kind="stable"))
        mean_beats, per_beat, lengths = (torch.cat(column)[places] for column in zip(*heard, strict=True))
        values = (
            mean_beats[:, :0] if model.ridge is None else fit_ridge(model.ridge, mean_beats.clone(), targets.values())
        )
        if isinstance(model, GaussianMixtures) and not header.config.gmm.most_beats:
            self._choose_most_beats(model, per_beat, lengths, targets.labels())
        parts = zip(*(part.split(SONGS_AT_ONCE) for part in (mean_beats, per_beat, lengths, values)), strict=True)
        vectors = torch.cat([model.vectors(*part) for part in parts])

        module = readout_training(self.tagger.requires_grad_(True), vectors, targets)
        return module, data.cross_fitted(self.tagger, vectors)

    def to_tagger(self, data: SongDataModule) -> Tagger:
        """The finished tagger, after its CRF has been trained as the config says."""
        module, vectors = self.calibration(data)
        Run().fit(module, vectors, "crf", self.tagger.header.config.crf.epochs(len(data.train.table)))
        return module.to_tagger(vectors, best=False)

    @torch.no_grad()
    def _expect(self, pieces: Pieces, states: Tensor, totals: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The rows and the sums of a few pieces at a time. Their likelihood is added to `totals`."""
        with full_precision(pieces.points):
            mixtures, start = self.model.mixtures, 0
            points, table = self.model.projection(pieces.points), mixtures.coefficients()
            unknown, gaussians, terms = len(table), states.shape[1] * table.shape[1], table.shape[2]
            while start < len(points):
                steps = pieces.lengths[start]
                size = PRODUCT_VALUES[self.device.type] // (steps * (gaussians + terms) + 2 * gaussians * terms)
                part = slice(start, start := start + max(1, size))
                own, weights = states[pieces.rows[part]], pieces.weights[part, :steps]
                coefficients = table.index_select(0, own.flatten().clamp(max=unknown - 1)).unflatten(0, own.shape)
                sums, likelihoods = expect(coefficients, monomials(points[part, :steps], mixtures.full), weights)
                totals += (torch.stack([likelihoods, weights.sum(1)[:, None].expand_as(own)]) * (own < unknown)).sum(
                    (1, 2)
                )
                yield pieces.rows[part], sums

    def _choose_most_beats(self, model: GaussianMixtures, per_beat: Tensor, lengths: Tensor, labels: Targets) -> None:
        """Choose how many independent beats a song is worth, by the F of the training songs' cross-fitted labels.

        A song's beats resemble each other. Eq. 5 counts each as fresh evidence, which drowns the prior, and rare labels
        are then said far too often.
        """
        rows = torch.randperm(len(lengths))[:SAMPLE_SONGS]
        present, known = labels.columns[rows] >= 0.5, labels.known[rows]
        counts, scores = per_beat.new_tensor(BEAT_COUNTS), []
        for count in counts:
            model.most_beats = count
            states = model.state_scores(per_beat[rows], lengths[rows]).split(SONGS_AT_ONCE)
            chosen = torch.cat([self.tagger.decision.decoder(model.potentials(few)) for few in states]) & known
            scores.append((chosen & present).sum() / (chosen.sum() + present.sum() + 1))
        model.most_beats = counts[torch.stack(scores).argmax()].clone()


def prepare_mixtures(data: SongDataModule, config: Config, run: Run) -> tuple[GradientTraining, SongDataModule]:
    module = ExpectationMaximisation(data, config)
    run.fit(module, data, "mixtures", config.gmm.iterations)
    return module.calibration(data)
