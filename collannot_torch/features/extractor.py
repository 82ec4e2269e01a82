"""From waveforms to every stream that a model's settings ask for."""

from importlib import import_module

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.features.beats import BeatTracker
from collannot_torch.features.loudness import normalise_loudness
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from collannot_torch.features.spectrum import transforms
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.features.texture import SpectralAnalysis
from collannot_torch.features.windows import WAVEFORM, cut_windows

SETS = {
    "duan": ("duan", "BeatVectors", ("pulse",)),
    "sordo": ("sordo", "SordoDescriptors", ("waveforms", "lengths", "pulse")),
    "key": ("sordo.key", "KeyScores", ("waveforms", "lengths")),
    "texture": ("texture", "Texture", ("spectra",)),
    "pulse": ("pulse", "PulseTracker", ("spectra", "beats")),
    "tonality": ("tonality", "KeyEstimator", ("spectra",)),
    "singing": ("singing", "SingingDetector", ("streams",)),
    "fingerprint": ("fingerprint", "Fingerprint", ("waveforms", "lengths")),
    "musicnn": ("backbones.musicnn", "MusicnnFeatures", ("waveforms", "lengths", "long_song")),
    "waveform": ("backbones.musicnn", "MusicnnPatches", ("waveforms", "lengths", "long_song")),
}
"""Each set's module, its class there, and what that is called with. Only those in use are imported, to start sooner."""


class FeatureExtractor(nn.Module):
    """Brings each row to one loudness, computes once what the feature sets share, and runs them on it."""

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__()
        self.settings = settings
        self.sets = nn.ModuleDict()
        backbone, rate = settings.backbone, settings.sample_rate
        if "singing" in settings.sets and "texture" not in settings.sets[: settings.sets.index("singing")]:
            raise CollannotError("the feature set singing reads the set texture, which must be named before it")
        for name in settings.sets:
            if not (backbone and name == WAVEFORM):
                module, kind, _ = SETS[name]
                self.sets[name] = getattr(import_module(f"{__package__}.{module}"), kind)()
        needed = {argument for name in self.sets for argument in SETS[name][2]}
        self.tracker = BeatTracker() if "pulse" in needed or "pulse" not in self.sets else None
        self.spectra = SpectralAnalysis() if "spectra" in needed else None
        self.resample = transforms.Resample(rate, SAMPLE_RATE, lowpass_filter_width=32, rolloff=0.97)
        self.backbone = None
        if backbone and WAVEFORM not in settings.sets:
            from collannot_torch.features.backbones.hugging_face import BackboneFeatures

            self.backbone = BackboneFeatures(backbone)

    def forward(
        self, waveforms: Tensor, lengths: Tensor | None = None, long_song: bool = False, beats: bool = True
    ) -> Streams:
        """The streams of `(batch, samples)` at `settings.sample_rate`, with a tempo always among them.

        `lengths` counts each row's own samples; what follows them may hold any finite values.
        `long_song` says that the rows are sections of longer songs, of which a set may then hear only a part.
        Without `beats`, the streams that only list the beats may be left out.
        """
        rate = self.settings.sample_rate
        if waveforms.ndim != 2 or waveforms.shape[1] < rate // 2:
            raise CollannotError(
                f"waveforms must be mono (batch, samples) of 0.5 s or more at {rate} Hz, not {tuple(waveforms.shape)}"
            )
        if lengths is None:
            lengths = torch.full(waveforms.shape[:1], waveforms.shape[1], device=waveforms.device)
        waveforms = normalise_loudness(waveforms, lengths)
        streams = self._backbone_streams(waveforms, lengths)
        if rate != SAMPLE_RATE:
            lengths = lengths * SAMPLE_RATE // rate
            waveforms = normalise_loudness(self.resample(waveforms), lengths)
        shared = {
            "waveforms": waveforms,
            "lengths": lengths,
            "long_song": long_song,
            "beats": beats,
            "streams": streams,
        }
        if self.tracker is not None:
            shared["pulse"] = pulse = self.tracker(waveforms, lengths)
            streams |= {"bpm": Steps.single(pulse.bpm[:, None]), "beat_times": pulse.times}
        if self.spectra is not None:
            shared["spectra"] = self.spectra(waveforms, lengths)
        for name, features in self.sets.items():
            streams |= features(*(shared[argument] for argument in SETS[name][2]))
        return streams

    def _backbone_streams(self, waveforms: Tensor, lengths: Tensor) -> Streams:
        if self.backbone is not None:
            return self.backbone(waveforms, lengths)
        if backbone := self.settings.backbone:
            return {WAVEFORM: cut_windows(waveforms, lengths, backbone.window_samples, backbone.window_samples)}
        return {}
