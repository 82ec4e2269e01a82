import librosa
import numpy as np
import pytest
import scipy.fft
import torch

from collannot_torch.features.timbre import BLOCK, COLUMNS, FLOOR, Timbre


@pytest.fixture(scope="module")
def power():
    """`(bins, frames)`, longer than one block."""
    return np.random.default_rng(0).exponential(size=(161, BLOCK + 50)) / np.arange(1, 162)[:, None]


@pytest.fixture(scope="module")
def timbre(power):
    values = Timbre().double()(torch.from_numpy(power.T - FLOOR)[None])[0]
    return dict(zip(COLUMNS, values.numpy().T, strict=True))


def test_mfccs_are_the_dct_of_log_mel_power(power, timbre):
    mel = librosa.filters.mel(sr=16000, n_fft=320, n_mels=24, norm=None) @ power
    expected = scipy.fft.dct(np.log(mel), axis=0, norm="ortho")[:8]
    np.testing.assert_allclose([timbre[f"mfcc_{order}"] for order in range(8)], expected, atol=1e-3)


def test_spectral_shape_agrees_with_librosa(power, timbre):
    feature, magnitude = librosa.feature, np.sqrt(power)
    rolloff = feature.spectral_rolloff(S=power, sr=16000, roll_percent=0.95)
    np.testing.assert_allclose(1000 * timbre["brightness"], feature.spectral_centroid(S=magnitude, sr=16000)[0], 1e-5)
    np.testing.assert_allclose(1000 * timbre["bandwidth"], feature.spectral_bandwidth(S=magnitude, sr=16000)[0], 1e-5)
    np.testing.assert_allclose(1000 * timbre["rolloff"], rolloff[0], atol=25.01)


def test_flux_is_the_change_from_the_frame_before(power, timbre):
    np.testing.assert_allclose(timbre["flux"][1:], np.log((np.diff(np.sqrt(power)) ** 2).sum(0)), atol=1e-3)


def test_the_fifth_band_is_the_octave_from_1_khz(power, timbre):
    band = power[1000 // 50 : 2000 // 50]
    np.testing.assert_allclose(timbre["peak_4"], np.log(band.max(0)), atol=1e-6)
    np.testing.assert_allclose(timbre["valley_4"], np.log(band.min(0)), atol=1e-6)
    np.testing.assert_allclose(timbre["contrast_4"], np.log(band.max(0) / band.min(0)), atol=1e-6)
    np.testing.assert_allclose(timbre["share_4"] ** 2, band.sum(0) / power.sum(0))
    change = (np.diff(np.sqrt(band)) ** 2).sum(0)
    np.testing.assert_allclose(timbre["flux_4"][1:], np.log(change / band.sum(0)[1:]), atol=1e-3)
