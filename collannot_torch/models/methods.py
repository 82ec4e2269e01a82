"""Streams of features to potentials. A model is built empty, and filled by training or from a file."""

from torch import nn

from collannot_torch.models.anchor_crf import AnchorCrf
from collannot_torch.models.gmm import GmmAnnotator
from collannot_torch.models.header import Header
from collannot_torch.models.kernel import KernelCrf
from collannot_torch.models.knn import WeightedVote


def empty_model(header: Header) -> nn.Module:
    """A module from `Streams` to an `Opinion`."""
    config = header.config
    match config.model:
        case "gmm":
            return GmmAnnotator(config.gmm)
        case "crf":
            return AnchorCrf()
        case "knn":
            return WeightedVote(config.knn, header.layout, classifies=header.reads_audio)
        case "kernel":
            return KernelCrf(config.kernel, header.layout)
        case "end-to-end":
            from collannot_torch.models.end_to_end import EndToEnd  # Only this model needs torchaudio and the backbone.

            return EndToEnd(config.end_to_end, header.layout, header.vocabulary)
