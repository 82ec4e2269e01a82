"""The layers that the models share: standardisation, PCA, and the potentials of a pairwise CRF."""

import torch
from torch import Tensor, nn

from collannot_torch.features.streams import Streams
from collannot_torch.inference import Potentials
from collannot_torch.inference.decision import Output
from collannot_torch.inference.potentials import full_precision, messages
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.header import Header

OUTLIER = 4.0
"""The number of standard deviations at which a feature is clipped."""

MOST_COUPLED_LABELS = 512
"""Couplings, and weights between all labels, cost the square of the labels. A larger vocabulary gets neither."""


class Standardise(nn.Module):
    """Centres and scales each column, and clips what is further than `limit` from the training songs' mean."""

    mean: Tensor
    scale: Tensor

    def __init__(self, dims: int, limit: float = OUTLIER) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("mean", torch.zeros(dims))
        self.register_buffer("scale", torch.ones(dims))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * self.scale).clamp(-self.limit, self.limit)


class Projection(nn.Module):
    """`(..., dims)` to `(..., components)`. The basis includes each column's scale, and is zero for dropped ones."""

    mean: Tensor
    basis: Tensor

    def __init__(self, dims: int, components: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dims))
        self.register_buffer("basis", torch.eye(dims, components))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) @ self.basis


def couple(strengths: Tensor, edges: Tensor, labels: int) -> Tensor:
    """Symmetric matrices `(..., labels, labels)` from `strengths` `(..., edges)` at the pairs `edges` `(edges, 2)`."""
    flat = strengths.new_zeros(*strengths.shape[:-1], labels * labels)
    upper = flat.index_add(-1, edges[:, 0] * labels + edges[:, 1], strengths).unflatten(-1, (labels, labels))
    return upper + upper.mT


def value_units(vocabulary: Vocabulary) -> Tensor:
    """A quarter of each continuous target's range, which is about one standard deviation of most ratings."""
    return torch.tensor([(value.high - value.low) / 4 or 1.0 for value in vocabulary.values], dtype=torch.float32)


class Readout(nn.Module):
    """The potentials of a pairwise CRF, linear in a song's vector (Duan et al. 2008, Eq. 8 to 11).

    The vector starts with a score for each label and an estimate of each value, and has `extra` further columns.
    A label's unary is `bias + gain × its own score`, and with `shared` also `weight · vector` (Eq. 9). Couplings act
    on departures from the base rates, so that learning one does not move the labels' frequencies.
    """

    edges: Tensor
    """The coupled pairs of labels, `(edges, 2)`."""
    base_rates: Tensor
    units: Tensor

    def __init__(self, header: Header, extra: int = 0, *, shared: bool = True) -> None:
        super().__init__()
        labels, values, edges = len(header.vocabulary), len(header.vocabulary.values), header.sizes.get("edges", 0)
        dims = labels + values + extra
        shared = bool(header.sizes.get("shared", shared and labels <= MOST_COUPLED_LABELS))
        by_song = shared and header.config.crf.feature_edges

        def zeros(*shape: int) -> nn.Parameter | None:
            return nn.Parameter(torch.zeros(shape)) if all(shape) else None

        self.standardise = Standardise(dims, limit=torch.finfo().max)
        self.bias, self.gain = nn.Parameter(torch.zeros(labels)), nn.Parameter(torch.zeros(labels))
        self.common_gain = nn.Parameter(torch.tensor(0.7))
        self.weight = zeros(dims * shared, labels)
        self.edge_bias, self.edge_weight = zeros(edges), zeros(dims * by_song, edges)  # Eq. 11 and Eq. 10
        self.value_bias, self.value_weight = zeros(values), zeros(dims, values)
        self.register_buffer("edges", torch.zeros(edges, 2, dtype=torch.long))
        self.register_buffer("base_rates", torch.zeros(labels))
        self.register_buffer("units", value_units(header.vocabulary), persistent=False)

    def forward(self, vectors: Tensor) -> Output:
        labels, standard = len(self.bias), self.standardise(vectors)
        unary, coupling, values = self.bias + (self.common_gain + self.gain) * standard[:, :labels], None, None
        if self.weight is not None:
            unary = unary + standard @ self.weight
        if self.edge_bias is not None:
            strengths = self.edge_bias if self.edge_weight is None else self.edge_bias + standard @ self.edge_weight
            coupling = couple(strengths, self.edges, labels)
            unary = unary - messages(self.base_rates.expand_as(unary), coupling)
        if self.value_weight is not None:
            estimates = vectors[:, labels : labels + len(self.units)]
            values = estimates + self.units * (standard @ self.value_weight + self.value_bias)
        return Output(Potentials(unary, coupling), values)


class VectorModel(nn.Module):
    """A model in two stages: `encode` gives each song one vector, and `read_out` turns vectors into an `Output`.

    Training fits the first stage without gradients, and the second on the vectors of songs that the first left out.
    """

    readout: Readout

    def forward(self, streams: Streams) -> Output:
        with full_precision(next(iter(streams.values())).values):
            return self.read_out(self.encode(streams))

    def encode(self, streams: Streams) -> Tensor:
        raise NotImplementedError

    def read_out(self, vectors: Tensor) -> Output:
        return self.readout(vectors)
