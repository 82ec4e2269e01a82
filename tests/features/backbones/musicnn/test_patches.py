import pytest
import torch

from collannot_torch.features.backbones.musicnn.features import SPACING
from collannot_torch.features.backbones.musicnn.log_mel import PATCH_SAMPLES
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from collannot_torch.features.windows import cut_windows
from tests.features.checks import CHECKS, gpu_equals_cpu, music, run


@pytest.fixture
def extractor(musicnn_weights):
    return FeatureExtractor(FeatureSettings(("musicnn",)))


def sample_positions(length):
    return cut_windows(torch.arange(length)[None], torch.tensor([length]), PATCH_SAMPLES, SPACING).values[0]


@pytest.mark.parametrize("seconds", [29.1, 30.0])
def test_ten_patches_cover_a_clip(seconds):
    length = round(seconds * SAMPLE_RATE)
    positions = sample_positions(length)
    assert len(positions) == 10
    assert (positions.diff() == 1).all()
    assert len(positions.unique()) == length


def test_a_clip_shorter_than_a_patch_is_repeated():
    assert torch.equal(sample_positions(8000)[0], torch.arange(8000).repeat(7)[:PATCH_SAMPLES])


def test_a_section_of_a_long_song_gets_three_patches(extractor):
    streams = extractor(music(30.0)[None], long_song=True)
    assert {name: steps.values.shape[1:] for name, steps in streams.items() if name[:3] in ("msd", "mtt")} == {
        "msd_embedding": (3, 200),
        "msd_tags": (3, 50),
        "mtt_embedding": (3, 200),
        "mtt_tags": (3, 50),
    }


def test_a_small_shift_in_time_barely_moves_the_tags(extractor):
    waveform = music(12.0)
    song, shifted = run(extractor, waveform, waveform[400:])
    for name in ("msd_tags", "mtt_tags"):
        torch.testing.assert_close(shifted[name].sigmoid().mean(0), song[name].sigmoid().mean(0), rtol=0, atol=0.05)


@pytest.mark.parametrize("check", CHECKS)
def test_musicnn_is_a_sound_transform(check, extractor):
    check(extractor)


def test_gpu_equals_cpu(gpu, extractor):
    gpu_equals_cpu(extractor, gpu)
