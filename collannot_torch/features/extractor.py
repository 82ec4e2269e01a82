"""From waveforms to every stream that a model's settings ask for."""

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.features.beats import BeatTracker
from collannot_torch.features.loudness import normalise_loudness
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSet, FeatureSettings
from collannot_torch.features.streams import Steps, Streams


def build_set(name: FeatureSet) -> nn.Module:
    """Only the sets in use are imported, which keeps the start of a command short."""
    match name:
        case "duan":
            from collannot_torch.features.duan import BeatVectors

            return BeatVectors()
        case "sordo":
            from collannot_torch.features.sordo import SordoDescriptors

            return SordoDescriptors()
        case "key":
            from collannot_torch.features.sordo.key import KeyScores

            return KeyScores()
        case "texture":
            from collannot_torch.features.texture import Texture

            return Texture()
        case "musicnn":
            from collannot_torch.features.musicnn import MusicnnFeatures

            return MusicnnFeatures()
        case "waveform":
            from collannot_torch.features.waveform import WaveformPatches

            return WaveformPatches()


class FeatureExtractor(nn.Module):
    """Brings each row to one loudness, tracks its beats once, and runs the feature sets on it."""

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__()
        self.settings = settings
        self.tracker = BeatTracker()
        self.sets = nn.ModuleDict({name: build_set(name) for name in settings.sets})

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None, long_song: bool = False) -> Streams:
        """The streams of `(batch, samples)` at `SAMPLE_RATE`, with `bpm` and `beat_times` always among them.

        `lengths` counts each row's own samples; what follows them may hold any finite values.
        `long_song` says that the rows are sections of longer songs, of which musicnn needs fewer patches.
        """
        if waveforms.ndim != 2 or waveforms.shape[1] < SAMPLE_RATE // 2:
            raise CollannotError(
                f"waveforms must be (batch, samples), mono and at least 0.5 s at {SAMPLE_RATE} Hz, "
                f"not {tuple(waveforms.shape)}"
            )
        if lengths is None:
            lengths = torch.full(waveforms.shape[:1], waveforms.shape[1], device=waveforms.device)
        waveforms = normalise_loudness(waveforms, lengths)
        pulse = self.tracker(waveforms, lengths)
        inputs = {
            "duan": (pulse,),
            "sordo": (waveforms, lengths, pulse),
            "key": (waveforms, lengths),
            "texture": (waveforms, lengths),
            "musicnn": (waveforms, lengths, long_song),
            "waveform": (waveforms, lengths, long_song),
        }
        streams = {"bpm": Steps.single(pulse.bpm[:, None]), "beat_times": pulse.times}
        for name, features in self.sets.items():
            streams |= features(*inputs[name])
        return streams
