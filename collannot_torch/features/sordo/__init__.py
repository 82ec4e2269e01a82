"""The song descriptors of Sordo, Celma and Bogdanov 2011, Table 1, less the high-level classifiers."""

import torch
from torch import Tensor, nn

from collannot_torch.features.beats import Pulse
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.bands import MFCCS, Bands
from collannot_torch.features.sordo.frames import Framing
from collannot_torch.features.sordo.harmony import Harmony
from collannot_torch.features.sordo.notes import NoteFinder
from collannot_torch.features.sordo.pitch import Dissonance, Pitch
from collannot_torch.features.sordo.rhythm import RHYTHM_NAMES, describe_rhythm
from collannot_torch.features.sordo.shape import Shape, zero_crossing_rate
from collannot_torch.features.sordo.summary import summarise, summary_names
from collannot_torch.streams import Steps, Streams

COLUMNS = (
    *summary_names(["zero_crossing_rate", *Shape.names, *Pitch.names, *Dissonance.names, *Bands.names]),
    *RHYTHM_NAMES,
    *NoteFinder.names,
    *Harmony.names,
)


class SordoDescriptors(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.framing = Framing(736, 7000.0)
        self.parts = nn.ModuleList(part(self.framing) for part in (Shape, Pitch, Dissonance, Bands))
        self.notes = NoteFinder()
        self.harmony = Harmony()

    def forward(self, waveforms: Tensor, lengths: Tensor, pulse: Pulse) -> Streams:
        frames = self.framing(waveforms, lengths)
        crossings = (zero_crossing_rate(waveforms, self.framing.hop)[..., None] + 100).log2()
        low = Steps(torch.cat([crossings, *(part(frames) for part in self.parts)], dim=2), frames.lengths)
        mfcc = Steps(low.values[..., -MFCCS:], low.lengths)
        mean = mfcc.mean()
        centred = (mfcc.values - mean[:, None]) * mfcc.mask[..., None]
        covariance = centred.mT @ centred / mfcc.lengths[:, None, None] + 1e-3 * torch.eye(MFCCS, device=mean.device)
        rhythm = describe_rhythm(
            pulse, Steps(frames.power @ self.parts[3].octaves, frames.lengths), SAMPLE_RATE / self.framing.hop
        )
        notes = self.notes(waveforms, lengths)
        harmony, keys = self.harmony(notes.strengths)
        return {
            "descriptors": Steps.single(torch.cat([summarise(low), rhythm, notes.tuning, harmony], dim=1)),
            "mfcc_gaussian": Steps.single(torch.cat([mean, covariance.flatten(1)], dim=1)),
            "key_scores": Steps.single(keys),
        }
