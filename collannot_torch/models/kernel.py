"""The model of `fast` and `default`: statistics of every stream, ridge regression, and a CRF on its scores."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from collannot_torch.config import KernelSettings
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.models.distances import squared_distances
from collannot_torch.models.header import Header, StreamShape
from collannot_torch.models.layers import Readout, Standardise, VectorModel

LAGS = (1, 2, 4, 8)
COVARIANCE_DIMS = 42
FLOOR = 0.05
"""Keeps the logarithm of a spread finite, in units of the spread over all songs."""

SHARPNESS = 0.35
"""The Gaussian kernel's decay per mean squared difference of standardised values."""


def change(steps: Steps) -> Tensor:
    """The log mean distance from one step to the next."""
    return (_mean_of((steps.values - _later(steps.values, steps, 1)).abs(), steps) + FLOOR).log()


def repetition(steps: Steps) -> Tensor:
    """Each column's circular autocorrelation at `LAGS`."""
    centred = steps.values - steps.mean()[:, None]
    variance = _mean_of(centred.square(), steps) + FLOOR**2
    return torch.cat([_mean_of(centred * _later(centred, steps, lag), steps) / variance for lag in LAGS], 1)


def covariance(steps: Steps) -> Tensor:
    """The upper triangle of the covariance's matrix logarithm, in which Euclidean distance is meaningful."""
    centred = (steps.values - steps.mean()[:, None]) * steps.mask[..., None]
    values, vectors = torch.linalg.eigh(centred.mT @ centred / steps.lengths[:, None, None])
    logarithm = (vectors * (values + FLOOR).log()[:, None]) @ vectors.mT
    rows, columns = torch.triu_indices(*logarithm.shape[1:], device=logarithm.device)
    return logarithm[:, rows, columns]


def _mean_of(values: Tensor, steps: Steps) -> Tensor:
    return Steps(values, steps.lengths).mean()


def _later(values: Tensor, steps: Steps, lag: int) -> Tensor:
    places = (torch.arange(values.shape[1], device=values.device) + lag) % steps.lengths[:, None]
    return values.gather(1, places[..., None].expand_as(values))


STATISTICS = {"mean": Steps.mean, "change": change, "repetition": repetition, "covariance": covariance}


class Statistics(nn.Module):
    """A stream of any length to one block of columns for each statistic, side by side."""

    basis: Tensor
    """The leading principal axes, along which covariance is taken."""

    def __init__(self, shape: StreamShape, settings: KernelSettings) -> None:
        super().__init__()
        self.names = settings.statistics_of(shape.steps, shape.dims)
        self.reads_steps = settings.clip_steps or len(self.names) > 1
        axes = min(shape.dims, COVARIANCE_DIMS) * ("covariance" in self.names)
        widths = {"repetition": len(LAGS) * shape.dims, "covariance": axes * (axes + 1) // 2}
        self.widths = [widths.get(name, shape.dims) for name in self.names]
        self.standardise = Standardise(shape.dims)
        self.register_buffer("basis", torch.eye(shape.dims, axes) if axes else None)

    def forward(self, steps: Steps) -> Tensor:
        if not self.reads_steps:
            return self.standardise(steps.mean())
        values = self.standardise(steps.values)
        blocks = (
            STATISTICS[name](Steps(values @ self.basis if name == "covariance" else values, steps.lengths))
            for name in self.names
        )
        return torch.cat(list(blocks), 1)


class LinearRidge(nn.Module):
    """A linear map of standardised songs, which are scaled to about unit length so that any learning rate suits it."""

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.widths = list(widths)
        self.standardise = Standardise(sum(widths))
        self.linear = nn.Linear(sum(widths), outputs)

    def forward(self, songs: Tensor) -> Tensor:
        return self.linear(self.standardise(songs) * self.linear.in_features**-0.5)

    def kernels(self, queries: Tensor, references: Tensor) -> Iterator[Tensor]:
        """The similarities `(queries, references)` of standardised songs, one block of columns after another."""
        for query, reference in zip(queries.split(self.widths, 1), references.split(self.widths, 1), strict=True):
            yield SHARPNESS / query.shape[1] * query @ reference.T


class KernelRidge(nn.Module):
    """`bias + Σ_block mix[block] × mean over landmarks of (the block's Gaussian kernel × dual[landmark])`."""

    landmarks: Tensor
    """Standardised training songs in half precision, `(landmarks, dims)`."""

    def __init__(self, widths: Sequence[int], outputs: int, landmarks: int) -> None:
        super().__init__()
        self.widths = list(widths)
        self.standardise = Standardise(sum(widths))
        self.register_buffer("landmarks", torch.zeros(landmarks, sum(widths), dtype=torch.half))
        self.dual, self.bias = nn.Parameter(torch.zeros(landmarks, outputs)), nn.Parameter(torch.zeros(outputs))
        self.mix = nn.Parameter(torch.full((len(widths), outputs), 1 / len(widths)))

    def forward(self, songs: Tensor) -> Tensor:
        scores: Tensor = self.bias
        for kernel, mix in zip(self.kernels(self.standardise(songs), self.landmarks), self.mix, strict=True):
            scores = scores + kernel @ self.dual * (mix / len(self.dual))
        return scores

    def kernels(self, queries: Tensor, references: Tensor) -> Iterator[Tensor]:
        """The similarities `(queries, references)` of standardised songs, one block of columns after another."""
        for query, reference in zip(queries.split(self.widths, 1), references.split(self.widths, 1), strict=True):
            yield (-SHARPNESS / query.shape[1] * squared_distances(query, reference.to(query.dtype))).exp()


class KernelCRF(VectorModel):
    """Its vector holds the regression's score for each label, on the scale of probabilities, and for each value."""

    def __init__(self, header: Header) -> None:
        super().__init__()
        settings, outputs = header.config.kernel, len(header.vocabulary) + len(header.vocabulary.values)
        statistics = [Statistics(shape, settings) for shape in header.layout.values()]
        widths = [width for stream in statistics for width in stream.widths]
        self.statistics = nn.ModuleList(statistics)
        self.ridge = (
            LinearRidge(widths, outputs) if settings.linear else KernelRidge(widths, outputs, header.sizes["landmarks"])
        )
        self.readout = Readout(header)

    def encode(self, streams: Streams) -> Tensor:
        return self.ridge(self.describe(streams))

    def describe(self, streams: Streams) -> Tensor:
        """The statistics of all streams side by side, `(batch, dims)`."""
        return torch.cat([own(steps) for own, steps in zip(self.statistics, streams.values(), strict=True)], 1)
