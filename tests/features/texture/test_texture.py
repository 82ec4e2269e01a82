import pytest
import torch

from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from collannot_torch.features.texture import SHORTEST, SpectralAnalysis, Texture
from tests.features.checks import CHECKS, assert_same, gpu_equals_cpu, music, run


def texture(waveforms, lengths):
    return Texture()(SpectralAnalysis()(waveforms, lengths))


@pytest.fixture(scope="module")
def extractor():
    return FeatureExtractor(FeatureSettings(("texture",)))


@pytest.mark.parametrize("check", CHECKS)
def test_texture_is_a_sound_transform(check, extractor):
    check(extractor)


def test_gpu_equals_cpu(extractor, gpu):
    gpu_equals_cpu(extractor, gpu)


def test_padding_does_not_matter_to_sections_too_long_to_be_looped():
    rows = [music(9.37), music(15.0, 90, seed=1), music(8.01, seed=2)]
    for row, song in zip(rows, run(texture, *rows), strict=True):
        assert_same(song, run(texture, row)[0])


def test_a_short_section_is_heard_as_a_loop():
    row = music(3.0)
    assert_same(*run(texture, row, row.repeat(3)[:SHORTEST]))


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda row: row[1237:], id="shifted"),
        pytest.param(lambda row: row + 3e-4 * torch.randn(len(row)), id="hiss"),
        pytest.param(lambda row: row[: 20 * SAMPLE_RATE], id="halved"),
    ],
)
def test_the_same_music_stays_much_closer_than_other_music(change):
    row = music(20.0).repeat(2)
    other = music(20.0, 170, seed=1) + music(20.0, 170 / 3, seed=2)
    original, changed, different = run(texture, row, change(row), other)
    for name, values in original.items():
        assert torch.dist(values, changed[name]) < 0.25 * torch.dist(values, different[name]), name
