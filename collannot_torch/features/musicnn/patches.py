"""The "musicnn" feature set: both networks' outputs for patches spread evenly over each waveform."""

import torch
from torch import Tensor, nn

from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.musicnn.log_mel import HOP, PATCH_FRAMES, PATCH_SAMPLES, MelPower, compress
from collannot_torch.features.musicnn.pretrained import load_musicnn
from collannot_torch.features.streams import Steps, Streams

SPACING = PATCH_FRAMES * HOP
LONG_SONG_SPACING = 3 * SPACING

TRAINING_RMS = {"msd": 0.2, "mtt": 0.115}
"""The level at which music like each network's training data has the mean that its input batch norm recorded."""


def cut_patches(waveforms: Tensor, lengths: Tensor, spacing: int) -> Steps:
    """`(batch, patches, PATCH_SAMPLES)`: the middles of equal parts, each about `spacing` samples long.

    A waveform shorter than a patch is repeated, as it was when the networks were trained.
    """
    counts = ((lengths + spacing // 2) // spacing).clamp(min=1)
    most = max(1, (waveforms.shape[1] + spacing // 2) // spacing)
    parts = torch.arange(most, device=waveforms.device)
    centres = (2 * parts + 1) * lengths[:, None] // (2 * counts[:, None])
    starts = torch.minimum(centres - PATCH_SAMPLES // 2, lengths[:, None] - PATCH_SAMPLES).clamp(min=0)
    samples = torch.arange(PATCH_SAMPLES, device=waveforms.device) % lengths[:, None]
    index = starts[:, :, None] + samples[:, None]
    return Steps(waveforms.gather(1, index.flatten(1)).view_as(index), counts)


class MusicnnFeatures(nn.Module):
    """Streams `{msd,mtt}_{embedding,tags}` with one step per patch of 3 s, from frozen networks.

    The patches cover a clip whole, and a third of each section of a long song.
    """

    def __init__(self) -> None:
        super().__init__()
        self.mel_power = MelPower()
        self.networks = nn.ModuleDict({name: load_musicnn(name) for name in TRAINING_RMS}).requires_grad_(False)

    def forward(self, waveforms: Tensor, lengths: Tensor, long_song: bool = False) -> Streams:
        """`waveforms` `(batch, samples)` are at the loudness that `normalise_loudness` gives."""
        patches = cut_patches(waveforms, lengths, LONG_SONG_SPACING if long_song else SPACING)
        power = self.mel_power(patches.values.flatten(0, 1))
        streams = {}
        for name, network in self.networks.items():
            outputs = network(compress(power * (TRAINING_RMS[name] / TARGET_RMS) ** 2))
            for layer, values in (("embedding", outputs.embedding), ("tags", outputs.tags)):
                streams[f"{name}_{layer}"] = Steps(values.unflatten(0, (len(waveforms), -1)), patches.lengths)
        return streams
