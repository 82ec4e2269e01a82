import subprocess
import sys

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


def test_a_torchaudio_that_cannot_load_says_what_to_install(tmp_path):
    (tmp_path / "torchaudio.py").write_text("raise OSError('libcudart.so.13: cannot open shared object file')")
    script = "import collannot_torch.features.extractor"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "libcudart" in result.stderr.splitlines()[-1]
    assert "pip install --force-reinstall torch torchaudio" in result.stderr.splitlines()[-1]
