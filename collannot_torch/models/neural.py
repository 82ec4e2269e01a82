"""The model of `end-to-end`: an encoder of waveforms, attention over a song's windows, and the CRF."""

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones import build_encoder
from collannot_torch.features.streams import Steps, Streams, side_by_side
from collannot_torch.features.windows import WAVEFORM
from collannot_torch.inference.decision import Output
from collannot_torch.inference.potentials import full_precision
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.header import Header
from collannot_torch.models.kernel import LinearRidge
from collannot_torch.models.layers import Readout, VectorModel

SAMPLES_AT_ONCE = 4_000_000


class AttentiveHead(nn.Module):
    """Maps steps to a score for each label and value. Each category and value takes its own mean of the steps.

    `score[label] = ridge(Σ_t softmax_t(attention[category] · step_t) step_t)[label]`, at first with even weights.
    """

    categories: Tensor
    """The column of `attention` that each label and value uses."""

    def __init__(self, dims: int, vocabulary: Vocabulary) -> None:
        super().__init__()
        sizes = [len(category.labels) for category in vocabulary.categories] + [1] * len(vocabulary.values)
        self.attention = nn.Parameter(torch.zeros(dims, len(sizes)))
        self.ridge = LinearRidge([dims], sum(sizes))
        self.register_buffer("categories", torch.repeat_interleave(torch.tensor(sizes)), persistent=False)

    def forward(self, steps: Steps) -> Tensor:
        salience = self.ridge.standardise(steps.values) @ self.attention
        by_category = self.ridge(salience.masked_fill(~steps.mask[..., None], -torch.inf).softmax(1).mT @ steps.values)
        return by_category.gather(1, self.categories.expand(by_category.shape[0], 1, -1))[:, 0]


class NeuralCRF(VectorModel):
    """`encoder` maps `(windows, samples)` to `(windows, dims)` or `(windows, frames, dims)`, and alone is autocast.

    Streams other than `waveform` go straight to the head, so on given features this is attention and the CRF alone.
    """

    def __init__(self, header: Header, encoder: nn.Module | None = None) -> None:
        super().__init__()
        self.encoder = encoder_for(header) if encoder is None else encoder
        self.head = AttentiveHead(header.sizes["dims"], header.vocabulary)
        self.readout = Readout(header, shared=False)

    def forward(self, streams: Streams) -> Output:
        vectors = self.encode(streams)
        with full_precision(vectors):
            return self.read_out(vectors)

    def encode(self, streams: Streams) -> Tensor:
        steps = embed(self.encoder, streams)
        with full_precision(steps.values):
            return self.head(steps)


def encoder_for(header: Header, *, pretrained: bool = False) -> nn.Module | None:
    """The encoder that a header names, or None if its features are no waveforms."""
    if WAVEFORM not in header.layout or header.settings is None:
        return None
    if header.sizes.get("own_encoder") or (header.settings.backbone and not header.settings.backbone.name):
        raise CollannotError("this model listens through a module of its author's own: pass one as `encoder`")
    return build_encoder(header.settings.backbone, header.config.end_to_end.networks, pretrained=pretrained)


def embed(encoder: nn.Module | None, streams: Streams) -> Steps:
    """All streams side by side, with the encoder's output in the place of each window's samples."""
    if encoder is None:
        return side_by_side(streams)
    windows, counts = streams[WAVEFORM]
    parts = windows.flatten(0, 1).split(max(1, SAMPLES_AT_ONCE // int(windows.shape[2])))
    vectors = torch.cat([_pooled(encoder(part)) for part in parts]).to(windows.dtype)
    return side_by_side(streams | {WAVEFORM: Steps(vectors.unflatten(0, windows.shape[:2]), counts)})


def _pooled(output: object) -> Tensor:
    if not isinstance(output, Tensor) or output.ndim not in (2, 3):
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise CollannotError(f"an encoder returns a tensor (windows, dims) or (windows, frames, dims), not {found}")
    return output.mean(1) if output.ndim == 3 else output
