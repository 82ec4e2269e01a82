import pytest
import torch

from collannot_torch.features.streams import Steps
from collannot_torch.features.texture.cochleagram import Cochleagram
from collannot_torch.features.texture.modulation import RATES, RIPPLES, ModulationSpectrum, Scattering
from tests.features.texture.signals import TIME, analyse, noise


@pytest.mark.parametrize("rate", [1, 4, 8])
def test_tremolo_peaks_at_its_rate_in_every_region(rate):
    cochleagram = analyse(Cochleagram(), noise() * torch.sin(2 * torch.pi * rate * TIME).exp())
    assert RATES[ModulationSpectrum()(cochleagram)[0].argmax(1)].tolist() == [rate] * 8


@pytest.mark.parametrize(("octave", "ripple"), [(0, 0), (1, 3), (3, 1), (4, 2)])
def test_a_moving_ripple_excites_the_wavelet_of_its_rate_and_period(octave, ripple):
    phase = torch.arange(500)[:, None] / (3 * 2**octave) + torch.arange(64) / RIPPLES[ripple][0]
    envelopes = Scattering()(Steps(torch.sin(2 * torch.pi * phase)[None], torch.tensor([500])))
    strengths = torch.cat([series.mean() for series in envelopes]).view(6, 4, 4).mean(2)
    assert divmod(int(strengths.argmax()), 4) == (octave, ripple)
