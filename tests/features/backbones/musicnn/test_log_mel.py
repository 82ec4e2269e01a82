import librosa
import numpy as np
import torch

from collannot_torch.features.backbones.musicnn import MelPower


def test_mel_power_equals_librosas():
    waveform = torch.randn(8000)
    power = np.abs(np.fft.rfft(waveform.unfold(0, 512, 256).numpy() * np.hanning(513)[:-1])) ** 2
    expected = power @ librosa.filters.mel(sr=16_000, n_fft=512, n_mels=96).T
    np.testing.assert_allclose(MelPower()(waveform[None])[0], expected, rtol=1e-3)
