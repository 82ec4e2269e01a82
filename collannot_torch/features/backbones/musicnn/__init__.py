"""Pons and Serra's two pretrained music taggers, as features and as a backbone to fine-tune."""

from collannot_torch.features.backbones.musicnn.features import MusicnnFeatures, MusicnnPatches
from collannot_torch.features.backbones.musicnn.log_mel import MelPower, compress
from collannot_torch.features.backbones.musicnn.network import Musicnn
from collannot_torch.features.backbones.musicnn.pretrained import TAGS, load_musicnn

__all__ = ["TAGS", "MelPower", "Musicnn", "MusicnnFeatures", "MusicnnPatches", "compress", "load_musicnn"]
