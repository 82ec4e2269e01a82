import pytest
import torch

from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.settings import FeatureSettings
from tests.features.checks import CHECKS, gradients_match_finite_differences, music

EXTRACTOR = FeatureExtractor(FeatureSettings(("waveform",)))


@pytest.mark.parametrize("check", [check for check in CHECKS if check is not gradients_match_finite_differences])
def test_waveform_is_a_sound_transform(check):
    check(EXTRACTOR)


def test_a_patch_is_the_middle_of_the_audio_at_the_common_loudness():
    row = music(4.0)
    expected = (row - row.mean()) * TARGET_RMS / row.std()
    torch.testing.assert_close(EXTRACTOR(row[None])["waveform"].values[0, 0], expected[7936:-7936])


def test_a_long_song_keeps_fewer_patches():
    rows = music(18.0)[None]
    assert [EXTRACTOR(rows, long_song=long)["waveform"].lengths.item() for long in (False, True)] == [6, 2]
