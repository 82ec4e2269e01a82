"""From any method's potentials to probabilities and annotations that respect the vocabulary's counts and rules."""

from collannot_torch.inference.crf import CRF
from collannot_torch.inference.decoder import Decoder
from collannot_torch.inference.mean_field import MeanField
from collannot_torch.inference.potentials import Evidence, Potentials
from collannot_torch.inference.rules import Rules

__all__ = ["CRF", "Decoder", "Evidence", "MeanField", "Potentials", "Rules"]
