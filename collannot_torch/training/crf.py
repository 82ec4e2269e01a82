"""Train a CRF's potentials through unrolled mean field (Duan et al. 2008, Eq. 8 to 11)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader

from collannot_torch.inference import Evidence, MeanField, Potentials
from collannot_torch.models.readout import Readout, couple
from collannot_torch.training.job import Job
from collannot_torch.training.moments import Moments
from collannot_torch.training.penalty import GAIN_PENALTY, choose_penalty

FEWEST_EPOCHS = 3


class CrfTraining(LightningModule):
    """Each label's unary is `bias + gain × its own score + weight · vector`; `folded` turns that into one matrix."""

    vectors: Tensor
    present: Tensor
    known: Tensor
    edges: Tensor
    base_rates: Tensor
    categories: Tensor

    def __init__(self, vectors: Tensor, job: Job, penalty: float | None) -> None:
        """`vectors` are standardised and start with a score per label. With no `penalty`, `weight` stays zero."""
        super().__init__()
        self.settings, self.seed, self.penalty = job.config.crf, job.config.seed, penalty
        self.mean_field = MeanField(job.vocabulary)
        categories = [place for place, category in enumerate(job.vocabulary.categories) for _ in category.labels]
        constants = {name: getattr(job, name) for name in ("present", "known", "edges", "base_rates")}
        for name, value in {**constants, "vectors": vectors, "categories": torch.tensor(categories)}.items():
            self.register_buffer(name, value, persistent=False)
        dims, labels, edges = vectors.shape[1], len(job.vocabulary), len(job.edges)
        self.bias = nn.Parameter(job.base_rates.logit())
        self.shared_gain = nn.Parameter(torch.full((), 0.7))
        self.gain = nn.Parameter(torch.zeros(labels))
        self.weight = nn.Parameter(torch.zeros(dims, labels), requires_grad=penalty is not None)
        self.edge_bias = nn.Parameter(torch.zeros(edges), requires_grad=edges > 0)
        with_features = self.settings.feature_edges and penalty is not None and edges > 0
        self.edge_weight = nn.Parameter(torch.zeros(dims, edges * with_features), requires_grad=with_features)

    def folded(self) -> dict[str, Tensor]:
        """The tensors of a `Readout`. Couplings act on departures from the base rates, which eases the optimisation."""
        labels = len(self.bias)
        weight = self.weight + torch.eye(*self.weight.shape, device=self.device) * (self.shared_gain + self.gain)
        if self.edge_weight.numel():
            first, second = self.edges.T
            weight = weight.index_add(1, first, -self.edge_weight * self.base_rates[second])
            weight = weight.index_add(1, second, -self.edge_weight * self.base_rates[first])
        bias = self.bias - couple(self.edge_bias, self.edges, labels) @ self.base_rates
        edges = {"edges": self.edges, "edge_bias": self.edge_bias, "edge_weight": self.edge_weight}
        return {"weight": weight, "bias": bias, **edges}

    def potentials(self, rows: Tensor) -> Potentials:
        return torch.func.functional_call(_READOUT, self.folded(), self.vectors[rows])

    def training_step(self, batch: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        rows, weights, revealed = batch
        present, known = self.present[rows], self.known[rows]
        given = revealed[:, self.categories] & known
        log_odds = self.mean_field(self.potentials(rows), Evidence(present, given) if self.settings.reveal else None)
        losses = binary_cross_entropy_with_logits(log_odds, present.float(), reduction="none") * (known & ~given)
        loss = losses.sum(1) @ weights
        self.log("crf/loss per label", loss / len(self.bias), sync_dist=True, batch_size=len(rows))
        # Each penalty multiplies a sum of squares that is added to the loss summed over songs and labels.
        squares = GAIN_PENALTY * self.gain.square().sum() + self.settings.edge_penalty * self.edge_bias.square().sum()
        squares = squares + (self.penalty or 0) * (self.weight.square().sum() + 4 * self.edge_weight.square().sum())
        return loss + squares / len(self.vectors)

    def configure_optimizers(self) -> Any:
        rate = self.settings.learning_rate
        groups = [
            {"params": [self.bias, self.shared_gain, self.gain], "lr": rate},
            {"params": [self.edge_bias], "lr": rate / 2},
            {"params": [self.weight, self.edge_weight], "lr": rate / math.sqrt(len(self.weight))},
        ]
        optimiser = torch.optim.Adam(groups, betas=(0.85, 0.99))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, int(self.trainer.estimated_stepping_batches))
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


_READOUT = Readout()


class Minibatches(Sequence[tuple[Tensor, Tensor, Tensor]]):
    """Rows, their weights in the loss, and the categories revealed. They follow from the seed and the epoch alone,
    and processes split each batch between them, so neither resuming nor more processes change the result."""

    def __init__(self, job: Job, module: LightningModule) -> None:
        self.job, self.module = job, module
        self.batches = -(-len(job.present) // job.config.crf.batch_size)
        self.epoch = -1

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        config, run, songs = self.job.config, self.job.run, len(self.job.present)
        if self.epoch != self.module.current_epoch:
            self.epoch = self.module.current_epoch
            generator = torch.Generator().manual_seed(config.seed + 7919 * self.epoch)
            self.order = torch.randperm(songs, generator=generator)
            draws = torch.rand(songs, 1 + len(self.job.vocabulary.categories), generator=generator)
            # Each song has its own share, and a third of them none, as when tagging without known labels.
            self.revealed = draws[:, 1:] < 3 * config.crf.reveal * (1.5 * draws[:, :1] - 0.5)
        batch = self.order[index :: self.batches]
        places = torch.arange(run.rank, len(batch) + -len(batch) % run.processes, run.processes)
        rows = batch[places % len(batch)]
        return rows, (places < len(batch)) * (run.processes / len(batch)), self.revealed[rows]


def fit_readout(readout: Readout, vectors: Tensor, job: Job, *, shared: bool = True, restraint: float = 1.0) -> Tensor:
    """Fit `readout` on `(songs, dims)` and return the watched songs' probabilities.

    The vectors start with a score per label. With `shared`, every label also hears the whole vector, under
    `restraint` times the penalty that inner splits choose.
    """
    moments = Moments([vectors])
    spread, others = moments.deviation.clone(), slice(len(job.vocabulary), None)
    spread[others] = spread[others].square().mean().sqrt()  # Whitening principal components would amplify noise.
    scale = moments.inverse(spread)
    standardised = (vectors - moments.mean) * scale
    module = CrfTraining(standardised, job, restraint * choose_penalty(standardised, job) if shared else None)
    batches = Minibatches(job, module)
    with torch.enable_grad():
        epochs = max(FEWEST_EPOCHS, -(-job.config.crf.steps // len(batches)))
        job.run.fit(module, DataLoader(batches, batch_size=None), "crf", epochs)  # type: ignore[arg-type]

    fitted = {name: tensor.detach() for name, tensor in module.folded().items()}
    for weight, bias in (("weight", "bias"), ("edge_weight", "edge_bias")):
        if fitted[weight].numel():
            fitted[weight] = scale[:, None] * fitted[weight]
            fitted[bias] = fitted[bias] - moments.mean @ fitted[weight]
    for name, tensor in fitted.items():
        setattr(readout, name, tensor)
    return torch.cat([module.mean_field(readout(batch)).sigmoid() for batch in vectors[job.watched].split(512)])
