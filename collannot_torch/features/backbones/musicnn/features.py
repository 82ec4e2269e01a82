"""The "musicnn" feature set: both networks' outputs for patches spread evenly over each waveform."""

from torch import Tensor, nn

from collannot_torch.features.backbones.musicnn.log_mel import HOP, PATCH_FRAMES, PATCH_SAMPLES, MelPower, compress
from collannot_torch.features.backbones.musicnn.pretrained import load_musicnn
from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.features.windows import WAVEFORM, cut_windows

SPACING = PATCH_FRAMES * HOP
LONG_SONG_SPACING = 3 * SPACING

TRAINING_RMS = {"msd": 0.2, "mtt": 0.115}
"""The level at which music like each network's training data has the mean that its input batch norm recorded."""


class MusicnnPatches(nn.Module):
    """The stream `waveform`, of which each step holds the samples of one patch of 3 s.

    The patches cover a clip whole, and a third of each section of a long song.
    """

    def forward(self, waveforms: Tensor, lengths: Tensor, long_song: bool = False) -> Streams:
        return {WAVEFORM: cut_windows(waveforms, lengths, PATCH_SAMPLES, LONG_SONG_SPACING if long_song else SPACING)}


class MusicnnFeatures(nn.Module):
    """Streams `{msd,mtt}_{embedding,tags}` with one step for each of `MusicnnPatches`, from frozen networks."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = MusicnnPatches()
        self.mel_power = MelPower()
        self.networks = nn.ModuleDict({name: load_musicnn(name) for name in TRAINING_RMS}).requires_grad_(False)

    def forward(self, waveforms: Tensor, lengths: Tensor, long_song: bool = False) -> Streams:
        """`waveforms` `(batch, samples)` are at the loudness that `normalise_loudness` gives."""
        patches = self.patches(waveforms, lengths, long_song)[WAVEFORM]
        power = self.mel_power(patches.values.flatten(0, 1))
        streams = {}
        for name, network in self.networks.items():
            outputs = network(compress(power * (TRAINING_RMS[name] / TARGET_RMS) ** 2))
            for layer, values in (("embedding", outputs.embedding), ("tags", outputs.tags)):
                streams[f"{name}_{layer}"] = Steps(values.unflatten(0, patches.values.shape[:2]), patches.lengths)
        return streams
