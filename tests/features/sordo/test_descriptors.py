import numpy as np
import pytest
import torch
from torchaudio.functional import resample

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.sordo import COLUMNS, fit_gaussian
from collannot_torch.features.sordo.summary import VARIANCE_FLOOR, summarise, summary_names
from collannot_torch.features.streams import Steps
from tests.features.checks import CHECKS, gpu_equals_cpu, music, run
from tests.features.sordo.signals import EXTRACTOR, describe, noise, sines


@pytest.mark.parametrize("check", CHECKS)
def test_descriptors_are_a_sound_transform(check):
    check(EXTRACTOR)


def test_gpu_gives_the_same_descriptors(gpu):
    gpu_equals_cpu(EXTRACTOR, gpu)


def test_every_column_has_a_name_of_its_own():
    (song,) = run(EXTRACTOR, music(1.0))
    assert song["descriptors"].shape == (1, len(set(COLUMNS)))


def test_summary_is_mean_and_variance_of_values_and_of_their_changes():
    values = torch.randn(1, 9, 2)
    summary = dict(zip(summary_names("ab"), summarise(Steps(values, torch.tensor([6])))[0].tolist(), strict=True))
    b = values[0, :6, 1].numpy()
    changes = np.abs(np.diff(b))
    expected = [b.mean(), np.log(b.var() + VARIANCE_FLOOR), changes.mean(), np.log(changes.var() + VARIANCE_FLOOR)]
    assert [summary[f"b.{name}"] for name in ("mean", "log_var", "dmean", "log_dvar")] == pytest.approx(expected, 1e-4)


def test_one_step_has_no_change():
    assert summarise(Steps(torch.tensor([[[3.0], [7.0]]]), torch.tensor([1])))[0, 2] == 0


def test_gaussian_has_the_mean_and_covariance_of_the_frames():
    frames = torch.randn(1, 50, 13)
    mean, covariance = fit_gaussian(Steps(frames, torch.tensor([40])))[0].split([13, 169])
    torch.testing.assert_close(mean, frames[0, :40].mean(0))
    expected = frames[0, :40].T.cov(correction=0) + VARIANCE_FLOOR * torch.eye(13)
    torch.testing.assert_close(covariance.view(13, 13), expected)


def test_covariance_of_a_steady_sound_is_invertible():
    for song in run(EXTRACTOR, sines(440), torch.zeros(SAMPLE_RATE)):
        assert torch.linalg.eigvalsh(song["mfcc_gaussian"][0, 13:].view(13, 13)).min() > 0


def test_dither_in_a_pause_and_resampling_change_little():
    original = torch.cat([music(5.0), torch.zeros(SAMPLE_RATE), music(2.0, seed=1)])
    copy = resample(resample(original, 16, 22, lowpass_filter_width=32), 22, 16, lowpass_filter_width=32)
    before, after = describe(original), describe(copy + noise(8.0) / 2**15)
    assert after == pytest.approx(before, rel=0.03, abs=0.1)
