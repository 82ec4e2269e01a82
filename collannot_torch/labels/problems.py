"""Moved to `spelling`."""

from collannot_torch.labels.spelling import SHOWN, suggestion

__all__ = ["SHOWN", "suggestion"]
