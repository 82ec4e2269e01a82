"""The "waveform" feature set: the audio itself, for a model that learns its own front end."""

from torch import Tensor, nn

from collannot_torch.features.musicnn.patches import LONG_SONG_SPACING, SPACING, cut_patches
from collannot_torch.features.streams import Streams

WAVEFORM = "waveform"


class WaveformPatches(nn.Module):
    """The stream `waveform`, of which each step holds the samples of one of the 3 s patches that musicnn hears."""

    def forward(self, waveforms: Tensor, lengths: Tensor, long_song: bool = False) -> Streams:
        return {WAVEFORM: cut_patches(waveforms, lengths, LONG_SONG_SPACING if long_song else SPACING)}
