"""Statistics of how a section's sound moves, which need no trained weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.streams import Steps, Streams, runs_on_cpu
from collannot_torch.features.texture.bands import pooled
from collannot_torch.features.texture.cochleagram import Cochleagram, level_moments
from collannot_torch.features.texture.harmony import Notes, Tonality, interval_content, pitch_classes, tonal_qualities
from collannot_torch.features.texture.metre import Metre
from collannot_torch.features.texture.modulation import ModulationSpectrum, Scattering, rate_contrasts
from collannot_torch.features.texture.partials import (
    FineStructure,
    Melody,
    motion_statistics,
    partial_changes,
    partial_motion,
)
from collannot_torch.features.texture.series import dependencies, halved, joined

SHORTEST = 8 * SAMPLE_RATE
"""The slowest statistics need this many samples. Anything shorter is heard as a loop."""


class Spectra(NamedTuple):
    """Three views of a section, which texture, tempo and key share."""

    cochleagram: Steps
    structure: Steps
    notes: Steps
    lengths: Tensor
    """`(batch,)`, the samples of each row before it was looped."""


class SpectralAnalysis(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cochleagram = Cochleagram()
        self.fine_structure = FineStructure()
        self.notes = Notes()

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Spectra:
        """`waveforms` is `(batch, samples)`, as `normalise_loudness` leaves it."""
        audio = looped(waveforms, lengths)
        return Spectra(self.cochleagram(*audio), self.fine_structure(*audio), self.notes(*audio), lengths)


class Texture(nn.Module):
    """Six streams of one step. Every value is a mean over time, or a smooth function of such means.

    - `texture_levels` (152): how each band's level is distributed, and the spectrum of its movement.
    - `texture_rhythm` (120): the balance between rates of change, and the metre.
    - `texture_partials` (195): how fast partials come and go, and how they glide.
    - `texture_dependencies` (291): which of these movements happen together.
    - `texture_intervals` (168): the height and leaps of the leading pitch, and the intervals between notes.
    - `texture_harmony` (179): tonal qualities, kinds of chord, and degrees above the tonic.
    """

    def __init__(self) -> None:
        super().__init__()
        self.modulation_spectrum = ModulationSpectrum()
        self.scattering = Scattering()
        self.metre = Metre()
        self.melody = Melody()
        self.tonality = Tonality()

    def forward(self, spectra: Spectra) -> Streams:
        cochleagram, structure, notes, _ = spectra
        envelopes = self.scattering(cochleagram)
        peaks = Steps(structure.values.relu(), structure.lengths)
        motion = partial_motion(peaks)
        chroma, bass = pitch_classes(notes, slice(1, None)), pitch_classes(notes, slice(2))

        flutter = halved(halved(envelopes[0]))
        # One frame later, to line up with the partials' motion, which starts at their second frame.
        levels = Steps(pooled(cochleagram.values[:, 1:], 4), cochleagram.lengths - 1)
        families = {
            "texture_levels": (level_moments(cochleagram), self.modulation_spectrum(cochleagram)),
            "texture_rhythm": (rate_contrasts(envelopes), self.metre(cochleagram)),
            "texture_partials": (*partial_changes(peaks), motion_statistics(motion)),
            "texture_dependencies": (dependencies(flutter), dependencies(joined(motion, levels))),
            "texture_intervals": (*self.melody(structure), interval_content(notes)),
            "texture_harmony": (tonal_qualities(chroma), *self.tonality(chroma, bass)),
        }
        return {
            name: Steps.single(torch.cat([part.flatten(1) for part in parts], 1)) for name, parts in families.items()
        }


def looped(waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Repeat each row that is shorter than `SHORTEST` up to that length."""
    if runs_on_cpu(lengths) and lengths.min() >= SHORTEST:
        return waveforms, lengths
    positions = torch.arange(SHORTEST, device=waveforms.device) % lengths[:, None]
    return torch.cat([waveforms.gather(1, positions), waveforms[:, SHORTEST:]], 1), lengths.clamp_min(SHORTEST)
