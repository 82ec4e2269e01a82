"""Annotation by a CRF on the mean beat vector and the anchor space (Duan et al. 2008, Section 4.2)."""

import torch
from torch import Tensor, nn

from collannot_torch.features.streams import Streams
from collannot_torch.models.gmm import BeatLikelihoods
from collannot_torch.models.opinion import Opinion
from collannot_torch.models.readout import Readout


def characteristics(mean_beats: Tensor, likelihoods: Tensor) -> Tensor:
    """The paper's set R. An anchor is a label's log likelihood ratio per beat, so it ignores the song's length."""
    return torch.cat([likelihoods[:, 1::2] - likelihoods[:, ::2], mean_beats], 1)


class AnchorCrf(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.likelihoods = BeatLikelihoods()
        self.readout = Readout()

    def forward(self, streams: Streams) -> Opinion:
        beats, likelihoods = self.likelihoods(streams)
        potentials = self.readout(characteristics(beats.mean(), likelihoods))
        return Opinion(potentials, potentials)
