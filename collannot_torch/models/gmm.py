"""Annotation by Gaussian mixtures over beat vectors (Duan et al. 2008, Section 4.1)."""

import torch
from torch import Tensor, nn

from collannot_torch.config import GmmSettings
from collannot_torch.features.streams import Steps, Streams, side_by_side
from collannot_torch.inference import Potentials
from collannot_torch.models.mixtures import Mixtures
from collannot_torch.models.opinion import Opinion
from collannot_torch.models.projection import Projection
from collannot_torch.models.readout import Readout, couple


class BeatLikelihoods(nn.Module):
    """Projects beats and scores them under the mixture of every state.

    The states are each label's (absent, present), and then each pair's (neither, second alone, first alone, both).
    """

    def __init__(self) -> None:
        super().__init__()
        self.projection = Projection()
        self.mixtures = Mixtures()

    def forward(self, streams: Streams) -> tuple[Steps, Tensor]:
        """The projected beats, and their mean log likelihood `(batch, states)`."""
        beats = self.project(streams)
        return beats, self.mixtures(beats)

    def project(self, streams: Streams) -> Steps:
        beats = side_by_side(streams)
        return Steps(self.projection(beats.values), beats.lengths)


class GmmAnnotator(nn.Module):
    """Chooses labels by the paper's posterior. That is far too sure of itself, so the reported probabilities come
    from the evidence per beat, calibrated on held-out songs."""

    edges: Tensor
    """`(pairs, 2)`; none in the individual method."""
    log_prior: Tensor
    """`(states,)`."""
    most_beats: Tensor
    """A song counts as at most this many independent beats. Infinity gives the paper's Eq. 5."""

    def __init__(self, settings: GmmSettings) -> None:
        super().__init__()
        self.alpha = settings.alpha
        self.likelihoods = BeatLikelihoods()
        self.calibration = Readout()
        for name in ("edges", "log_prior", "most_beats"):
            self.register_buffer(name, torch.empty(0))

    def forward(self, streams: Streams) -> Opinion:
        beats, per_beat = self.likelihoods(streams)
        return Opinion(self.calibration(self.support(per_beat)), self.posterior(per_beat, beats.lengths))

    def posterior(self, per_beat: Tensor, lengths: Tensor) -> Potentials:
        whole_song = per_beat * lengths.minimum(self.most_beats)[:, None]  # Eq. 5
        return self.potentials(whole_song + self.log_prior)

    def potentials(self, scores: Tensor) -> Potentials:
        """The logarithm of Eq. 7, or with no pairs of Eq. 4, up to a constant, from each state's log score."""
        labels = (scores.shape[1] - 4 * len(self.edges)) // 2
        absent, present = scores[:, : 2 * labels].unflatten(1, (labels, 2)).unbind(2)
        if not len(self.edges):
            return Potentials(present - absent)
        neither, second, first, both = (self.alpha * scores[:, 2 * labels :]).unflatten(1, (-1, 4)).unbind(2)
        unary = (present - absent).index_add(1, self.edges[:, 0], first - neither)
        unary = unary.index_add(1, self.edges[:, 1], second - neither)
        return Potentials(unary, couple(both - first - second + neither, self.edges, labels))

    def support(self, per_beat: Tensor) -> Tensor:
        """What one beat says for each label `(batch, labels)`, with the other labels at their base rates."""
        unary, coupling = self.potentials(per_beat)
        if coupling is None:
            return unary
        return unary + coupling @ self.log_prior[1 : 2 * unary.shape[1] : 2].exp()
