import pytest
import torch
from torchaudio.transforms import Spectrogram

from collannot_torch.features.spectrum import BLOCK_SAMPLES, PowerSpectrum


@pytest.mark.parametrize(("size", "hop"), [(320, 160), (2048, 512)])
def test_power_equals_torchaudio_across_blocks(size, hop):
    waveforms = torch.randn(2, BLOCK_SAMPLES // 2 + 999)
    power = PowerSpectrum(size, hop)(waveforms, torch.full((2,), waveforms.shape[1]))
    expected = Spectrogram(size, hop_length=hop, pad_mode="constant")(waveforms).mT
    torch.testing.assert_close(power.values, expected, rtol=1e-4, atol=1e-3)
    assert power.mask.all()


def test_a_padded_row_has_the_frames_that_it_has_alone():
    row, length = torch.randn(1, 1000), torch.tensor([1000])
    spectrum = PowerSpectrum(320, 160)
    padded = spectrum(torch.nn.functional.pad(row, (0, 700)), length)
    torch.testing.assert_close(padded.values[padded.mask], spectrum(row, length).values[0])
