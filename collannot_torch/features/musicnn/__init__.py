"""Pons and Serra's two pretrained music taggers, as features and as a backbone to fine-tune."""

from collannot_torch.features.musicnn.log_mel import MelPower, compress
from collannot_torch.features.musicnn.network import Musicnn
from collannot_torch.features.musicnn.patches import MusicnnFeatures
from collannot_torch.features.musicnn.pretrained import load_musicnn
from collannot_torch.features.musicnn.tags import TAGS

__all__ = ["TAGS", "MelPower", "Musicnn", "MusicnnFeatures", "compress", "load_musicnn"]
