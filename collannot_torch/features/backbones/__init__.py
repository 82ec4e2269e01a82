"""Pretrained networks: musicnn, and any audio model that `transformers` can load."""

from collannot_torch.features.backbones.hub import pinned

__all__ = ["pinned"]
