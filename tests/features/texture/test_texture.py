import pytest

from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from tests.features.checks import CHECKS


@pytest.mark.parametrize("check", CHECKS)
def test_texture_is_a_sound_transform(check):
    check(FeatureExtractor(FeatureSettings(("texture",))))
