"""Train the model of `end-to-end`: fit a head on the frozen encoder, then tune all parts together."""

import logging
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from collannot_torch.config import Config, EndToEndSettings
from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones import limit_tuning
from collannot_torch.features.spectrum import functional
from collannot_torch.features.streams import Song
from collannot_torch.features.windows import WAVEFORM
from collannot_torch.io.progress import track
from collannot_torch.models.neural import NeuralCRF, embed, encoder_for
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Targets
from collannot_torch.training.datamodule import SongDataModule
from collannot_torch.training.gradient import GradientTraining
from collannot_torch.training.readout import choose_edges, readout_training
from collannot_torch.training.ridge import fit_ridge
from collannot_torch.training.run import Run

logger = logging.getLogger(__name__)

VALID_SHARE = 1 / 8
WARM_UP = 0.1
MOST_DIMS = 8192

HEAD_PENALTY = 1.0
"""The penalty on the head's weights, for song vectors of unit length and labels of unit variance."""

DEAD = 0.05
"""A channel is scaled as if it varied at least this share of the median, so that its rounding is not amplified."""

CROP_SAMPLES = 40_960
"""2.56 s of the 3 s of a musicnn patch, and a length whose Fourier transform is fast."""

EQUALISER_DB, EQUALISER_TERMS = 1.5, 5
"""The deviation and the number of the cosines along the root of frequency. The first is a plain gain."""

NOISE_DB = (-90.0, -55.0)
"""The range of the hiss relative to full scale, at which the music has −20 dB."""


def prepare_neural(
    data: SongDataModule, config: Config, run: Run, encoder: nn.Module | None = None
) -> tuple[GradientTraining, SongDataModule]:
    """A random head would send large, meaningless gradients into the pretrained layers, so it starts as a regression.

    Where there are no `valid` songs, an eighth of the artists is held out to choose the epoch and the thresholds.
    """
    settings, own = config.end_to_end, encoder is not None
    header = data.header(config)
    if own and WAVEFORM not in header.layout:
        raise CollannotError("an encoder needs songs that were loaded with the feature set `waveform`")
    encoder = encoder if own else encoder_for(header, pretrained=True)
    if encoder is None:
        logger.warning("These features are no waveforms, so there is no encoder: only attention and the CRF learn")
    else:
        limit_tuning(encoder.to(run.device).eval(), settings.tuned_layers)
    frozen = encoder is not None and not any(weight.requires_grad for weight in encoder.parameters())
    if not frozen and len(data.train.table) > 2:
        data = data.changed(valid_share=VALID_SHARE, batch_size=settings.batch_size)

    means = (
        song for streams in data.train.batches(header.layout, run.device) for song in embed(encoder, streams).mean()
    )
    songs = torch.stack(list(track(means, "Encoding", len(data.train.table))))
    if songs.shape[1] > MOST_DIMS:
        raise CollannotError(f"end-to-end takes up to {MOST_DIMS} values per step, not {songs.shape[1]}")
    targets, edges = Targets.of(data.train, run.device), choose_edges(data.train.table, config)
    header = data.header(config, dims=songs.shape[1], edges=len(edges), own_encoder=int(own))
    model = NeuralCRF(header, encoder)
    model.readout.edges = edges
    tagger = Tagger(header, model).to(run.device).eval()
    spread = songs.std(0, correction=0)
    held_out = fit_ridge(
        model.head.ridge, songs, targets, importance=spread / spread.clamp(min=DEAD * spread.median() + 1e-12)
    )
    start = data.cross_fitted(tagger, held_out)
    module = readout_training(tagger, held_out, targets)
    if frozen:
        return module, start
    run.fit(module, start, "start", config.crf.epochs(len(held_out)))
    for parameter in module.frozen:
        parameter.requires_grad_(True)

    if encoder is not None:
        crops = not own and header.config.features.backbone is None
        data.transform = Augmentation(settings.patches, CROP_SAMPLES if crops else header.layout[WAVEFORM].dims)
    weight = model.head.ridge.linear.weight
    variances = ((targets.columns - targets.means).square() * targets.known).sum(0) / targets.known.sum(0).clamp(min=1)
    penalties = HEAD_PENALTY / len(songs) / variances.clamp(min=1e-3)
    module = GradientTraining(
        tagger,
        learning_rate=settings.learning_rate,
        warm_up=WARM_UP,
        parameter_groups=_parameter_groups(model, settings, data.train.songs[0]),
        penalty=lambda: penalties.to(weight.device) @ weight.square().sum(1),
    )
    module.trainer_options = {"max_epochs": settings.epochs}
    if run.device.type == "cuda":
        module.trainer_options["precision"] = "16-mixed"
    return module, data


def _parameter_groups(model: NeuralCRF, settings: EndToEndSettings, song: Song) -> list[dict[str, object]]:
    """A pretrained network's tensors lie on very different scales, so each has a rate in proportion to its size."""
    rate, head = settings.learning_rate, model.head
    rates = [
        (head.attention, rate / math.sqrt(len(head.attention))),
        *((weight, rate * _size(weight)) for weight in head.ridge.parameters()),
        *((weight, rate / 10) for weight in model.readout.parameters()),
    ]
    if model.encoder is not None:
        named = {name: weight for name, weight in model.encoder.named_parameters() if weight.requires_grad}
        with torch.enable_grad():  # Several processes would wait for the gradient of a weight that is never used.
            output = model.encoder(song[WAVEFORM][:1].to(head.attention))
            gradients = torch.autograd.grad(output.sum(), list(named.values()), allow_unused=True)
        rates += [
            (weight, rate if ".front_end." in name else settings.backbone_rate * _size(weight))
            for (name, weight), gradient in zip(named.items(), gradients, strict=True)
            if gradient is not None
        ]
    return [{"params": [weight], "lr": own} for weight, own in rates]


def _size(weight: Tensor) -> float:
    """The root mean square, or a usual one for a tensor that starts at zero."""
    return float(weight.detach().square().mean().sqrt()) or 0.01


@dataclass(frozen=True)
class Augmentation:
    """Takes a few of a song's windows and a crop of each, under an equaliser and a hiss of the song's own.

    That leaves its description true. Pitch and tempo stay, since labels may name them.
    """

    windows: int
    samples: int

    def __call__(self, song: Song, random: np.random.Generator) -> Song:
        windows = song[WAVEFORM]
        rows = np.sort(random.permutation(len(windows))[: self.windows])
        starts = random.integers(windows.shape[1] - self.samples + 1, size=len(rows))
        crops = torch.stack(
            [windows[row, start : start + self.samples] for row, start in zip(rows, starts, strict=True)]
        )
        places = torch.linspace(0, 1, self.samples // 2 + 1).sqrt()
        cosines = (torch.pi * torch.arange(EQUALISER_TERMS)[:, None] * places).cos()
        decibels = torch.tensor(random.normal(0, EQUALISER_DB, EQUALISER_TERMS)).float() @ cosines
        spectra = torch.fft.rfft(crops.float()) * functional.DB_to_amplitude(decibels, 1, 0.5)
        hiss = 10 ** (random.uniform(*NOISE_DB) / 20) * torch.tensor(random.standard_normal(crops.shape, np.float32))
        return song | {WAVEFORM: torch.fft.irfft(spectra, self.samples) + hiss}
