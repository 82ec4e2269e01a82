import pytest
import torch
from torchaudio.transforms import Spectrogram

from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.spectrum import BLOCK_SAMPLES
from collannot_torch.features.texture.bands import Banded, BandPowers, bells, pitch_filters


@pytest.mark.parametrize("width", [1, 16, 50, 200])
def test_a_banded_product_is_the_dense_one(width):
    matrix, values = torch.eye(90) - bells(90, 2), torch.randn(2, 7, 90)
    torch.testing.assert_close(Banded(matrix, width)(values), values @ matrix)


def test_band_powers_are_the_filtered_power_spectrum_across_blocks():
    filters, waveforms = pitch_filters(1024, 130, 36, 5), torch.randn(3, BLOCK_SAMPLES // 8 + 999)
    powers = BandPowers(1024, 320, filters)(waveforms, torch.full((3,), waveforms.shape[1]))
    expected = Spectrogram(1024, hop_length=320, pad_mode="constant")(waveforms).mT @ filters
    torch.testing.assert_close(powers.values, expected * (4 / 1024 / TARGET_RMS) ** 2, rtol=1e-4, atol=1e-5)
