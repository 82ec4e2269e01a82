"""Changes to a recording that leave its description true. Pitch and tempo stay, since labels may name them."""

import torch
from torch import Tensor
from torchaudio.functional import DB_to_amplitude

CROP_SAMPLES = 40_960
"""2.56 s of a patch's 3 s, and a length whose Fourier transform is fast."""

EQUALISER_DB = 1.5
"""The deviation of each of `EQUALISER_TERMS` cosines along the root of frequency. The first is a plain gain."""

EQUALISER_TERMS = 5
NOISE_DB = (-90.0, -55.0)
"""Relative to full scale, at which the music has −20 dB."""


def augment(patches: Tensor, generator: torch.Generator) -> Tensor:
    """`(songs, patches, samples)` to a random crop of each patch, under an equaliser and a hiss of each song's own."""
    songs, count, samples = patches.shape
    device = patches.device
    starts = torch.randint(samples - CROP_SAMPLES + 1, (songs, count, 1), generator=generator, device=device)
    crops = patches.gather(2, starts + torch.arange(CROP_SAMPLES, device=device))

    places = torch.linspace(0, 1, CROP_SAMPLES // 2 + 1, device=device).sqrt()
    cosines = (torch.pi * torch.arange(EQUALISER_TERMS, device=device)[:, None] * places).cos()
    decibels = EQUALISER_DB * torch.randn(songs, 1, EQUALISER_TERMS, generator=generator, device=device) @ cosines
    equalised = torch.fft.irfft(torch.fft.rfft(crops) * DB_to_amplitude(decibels, 1, 0.5))

    level = DB_to_amplitude(patches.new_empty(songs, 1, 1).uniform_(*NOISE_DB, generator=generator), 1, 0.5)
    return equalised + level * torch.randn(crops.shape, generator=generator, device=device)
