"""The song descriptors of Sordo, Celma and Bogdanov 2011, Table 1, without the high-level classifiers."""

import torch
from torch import Tensor, nn

from collannot_torch.features.beats import Pulse
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo.bands import MFCCS, Bands, Cepstrum
from collannot_torch.features.sordo.frames import Framing, Spectra
from collannot_torch.features.sordo.hpcp import PitchClasses
from collannot_torch.features.sordo.key import KeyFinder
from collannot_torch.features.sordo.pitch import Dissonance, Pitch
from collannot_torch.features.sordo.rhythm import Rhythm
from collannot_torch.features.sordo.shape import Level, Moments, Shape, zero_crossing_rate
from collannot_torch.features.sordo.summary import VARIANCE_FLOOR, summarise, summary_names
from collannot_torch.features.sordo.tonal import TONAL_NAMES, describe_tonality
from collannot_torch.features.streams import Steps, Streams

SIZE = 46 * SAMPLE_RATE // 1000

HIGHEST = 7000.0
"""Nearer to half the sample rate, the spectrum depends on which resampler a file has been through."""

LOW_LEVEL = (Cepstrum, Bands, Level, Moments, Shape, Pitch, Dissonance)

COLUMNS = (
    *summary_names(name for part in LOW_LEVEL for name in part.names),
    *summary_names(["zero_crossing_rate"]),
    *Rhythm.names,
    *TONAL_NAMES,
)


class SordoDescriptors(nn.Module):
    """Low-level descriptors share frames of 46 ms, and tonal ones frames of 92 ms. Each stream has one step:

    - `descriptors`, named by `COLUMNS`.
    - `mfcc_gaussian`: the 13 means of the MFCCs, then their 13 × 13 covariances.
    - `key_scores`: a score for each of `facts.KEYS`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.framing = Framing(SIZE, HIGHEST)
        self.low_level = nn.ModuleList(part(self.framing) for part in LOW_LEVEL)
        self.rhythm = Rhythm(self.framing)
        self.chroma = PitchClasses()
        self.key = KeyFinder()

    def forward(self, waveforms: Tensor, lengths: Tensor, pulse: Pulse) -> Streams:
        """`(batch, samples)`, at the common loudness and zero past `lengths`."""
        power = self.framing(waveforms, lengths)
        spectra = Spectra(power.values, power.values.sqrt())
        mfcc, *others = (part(spectra) for part in self.low_level)
        low_level = torch.cat([mfcc, *others, zero_crossing_rate(waveforms, self.framing.hop)], dim=2)
        chroma = self.chroma(waveforms, lengths)
        harmony = self.key(chroma.strengths)
        rows = summarise(Steps(low_level, power.lengths)), self.rhythm(power, pulse), describe_tonality(chroma, harmony)
        return {
            "descriptors": Steps.single(torch.cat(rows, dim=1)),
            "mfcc_gaussian": Steps.single(fit_gaussian(Steps(mfcc, power.lengths))),
            "key_scores": harmony.key_scores,
        }


def fit_gaussian(mfcc: Steps) -> Tensor:
    """`(batch, 13 + 169)`. `VARIANCE_FLOOR` on the diagonal keeps the covariance of a steady sound invertible."""
    mean = mfcc.mean()
    centred = (mfcc.values - mean[:, None]) * mfcc.mask[..., None]
    covariance = centred.mT @ centred / mfcc.lengths[:, None, None]
    return torch.cat([mean, (covariance + VARIANCE_FLOOR * torch.eye(MFCCS, device=mean.device)).flatten(1)], dim=1)
