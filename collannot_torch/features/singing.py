"""The "singing" feature set: how much each section sounds sung. A stored summary keeps it section by section."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from collannot_torch.features.streams import Steps, Streams

WEIGHTS = Path(__file__).with_name("weights") / "singing.safetensors"

FAMILIES = ("dependencies", "harmony", "intervals", "levels", "partials", "rhythm")
TEXTURE = tuple(f"texture_{family}" for family in FAMILIES)
"""The streams that the detector reads, in the order of its weights."""

OUTLIER = 4.0


class SingingDetector(nn.Module):
    """A logistic regression on the standardised texture streams, which `scripts/build_ready_made.py` fits."""

    mean: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, weights: Path = WEIGHTS) -> None:
        super().__init__()
        for name, tensor in load_file(weights).items():
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, streams: Streams) -> Streams:
        """The stream `singing_logit`, with the log-odds of a singer for each step of the texture streams."""
        first, lengths = streams[TEXTURE[0]]
        # An exported program may get each stream padded to another length.
        places = torch.arange(first.shape[1], device=first.device)
        parts = [streams[name].values[:, places.clamp(max=streams[name].values.shape[1] - 1)] for name in TEXTURE]
        standardised = ((torch.cat(parts, 2) - self.mean) * self.scale).clamp(-OUTLIER, OUTLIER)
        return {"singing_logit": Steps(standardised @ self.weight[:, None] + self.bias, lengths)}
