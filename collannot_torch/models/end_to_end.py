"""The model of `end-to-end`: learnable front ends, musicnn, attention over a song's patches, and the CRF."""

import torch
from torch import Tensor, nn

from collannot_torch.config import EndToEndSettings
from collannot_torch.features.backbones.musicnn import Musicnn
from collannot_torch.features.backbones.musicnn.features import TRAINING_RMS
from collannot_torch.features.backbones.musicnn.log_mel import PATCH_SAMPLES
from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.streams import Steps, Streams, side_by_side
from collannot_torch.features.windows import WAVEFORM
from collannot_torch.inference import CRF
from collannot_torch.inference.potentials import full_precision
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.front_end import FrontEnd
from collannot_torch.models.header import Layout
from collannot_torch.models.opinion import Opinion
from collannot_torch.models.projection import Standardise

PATCHES_AT_ONCE = 128


class Listener(nn.Module):
    """Patches `(patches, samples)` to all of one network's outputs side by side. Only the network is ever autocast."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.front_end = FrontEnd(TRAINING_RMS[name] / TARGET_RMS)
        self.network = Musicnn(filters=[1] * 5)  # The pretrained weights or a model file give it its sizes.

    def forward(self, patches: Tensor) -> Tensor:
        with full_precision(patches):
            log_mel = self.front_end(patches)
        return torch.cat(self.network(log_mel), 1).to(patches.dtype)


class AttentiveHead(nn.Module):
    """Steps to logits `(batch, labels)`. Each category takes its own weighted mean of the steps, at first an even one.

    `logit[label] = bias[label] + weight[label] · standardise(Σ_t softmax_t(attention[category] · step_t) step_t)`.
    """

    categories: Tensor
    """`(labels,)`, each label's."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.standardise = Standardise()
        self.attention, self.weight, self.bias = (nn.Parameter(torch.empty(0)) for _ in range(3))
        categories = [place for place, category in enumerate(vocabulary.categories) for _ in category.labels]
        self.register_buffer("categories", torch.tensor(categories), persistent=False)

    def forward(self, steps: Steps) -> Tensor:
        salience = (self.standardise(steps.values) @ self.attention).masked_fill(~steps.mask[..., None], -torch.inf)
        by_category = self.standardise(salience.softmax(1).mT @ steps.values) @ self.weight
        return by_category.gather(1, self.categories.expand(by_category.shape[0], 1, -1))[:, 0] + self.bias


class EndToEnd(nn.Module):
    """Streams other than `waveform` go straight to the head, so on given features it is attention and the CRF alone."""

    def __init__(self, settings: EndToEndSettings, layout: Layout, vocabulary: Vocabulary) -> None:
        super().__init__()
        has_audio = WAVEFORM in layout and layout[WAVEFORM].dims == PATCH_SAMPLES
        self.listeners = nn.ModuleDict({name: Listener(name) for name in settings.networks if has_audio})
        self.head = AttentiveHead(vocabulary)
        self.crf = CRF(vocabulary)

    def forward(self, streams: Streams) -> Opinion:
        potentials = self.crf.potentials(self.logits(streams))
        return Opinion(potentials, potentials)

    def logits(self, streams: Streams) -> Tensor:
        steps = self.encode(streams)
        with full_precision(steps.values):
            return self.head(steps)

    def encode(self, streams: Streams) -> Steps:
        """All streams side by side, with the networks' outputs in the place of the samples."""
        if not self.listeners:
            return side_by_side(streams)
        patches, counts = streams[WAVEFORM]
        heard = [
            torch.cat([listener(chunk) for listener in self.listeners.values()], 1)
            for chunk in patches.flatten(0, 1).split(PATCHES_AT_ONCE)
        ]
        return side_by_side(streams | {WAVEFORM: Steps(torch.cat(heard).unflatten(0, patches.shape[:2]), counts)})
