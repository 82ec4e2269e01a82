import pytest
import torch

from collannot_torch.features.duan import COLUMNS, beat_moments
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Steps
from tests.features.checks import CHECKS, assert_same, gpu_equals_cpu, music, run


@pytest.fixture
def extractor():
    return FeatureExtractor(FeatureSettings(("duan",)))


@pytest.mark.parametrize("check", CHECKS)
def test_beat_vectors_are_a_sound_transform(check, extractor):
    check(extractor)


def test_a_gpu_gives_the_same_beat_vectors(extractor, gpu):
    gpu_equals_cpu(extractor, gpu)


def test_each_beat_has_102_named_values(extractor):
    (song,) = run(extractor, music(5))
    assert song["beats"].shape == (len(song["beat_times"]), 102)
    assert len(set(COLUMNS)) == 102


def test_padding_does_not_matter_to_a_row_longer_than_the_rhythm_window(extractor):
    row = music(25.37, 97)
    assert_same(run(extractor, row, music(41, 150))[0], run(extractor, row)[0])


def test_every_value_but_tempo_has_a_gradient(extractor):
    waveforms = (music(8) + torch.linspace(0, 0.3, 128_000) * torch.randn(1, 128_000)).requires_grad_()
    means = extractor(waveforms)["beats"].mean()[0]
    flat = [
        name
        for name, mean in zip(COLUMNS, means, strict=True)
        if not torch.autograd.grad(mean, waveforms, retain_graph=True)[0].any()
    ]
    assert flat == ["tempo"]


def test_moments_are_over_the_frames_from_one_beat_to_the_next():
    frames = Steps(torch.randn(1, 100, 3), torch.tensor([90]))
    times = Steps(torch.tensor([[[0.1], [0.4], [0.75], [0.0]]]), torch.tensor([3]))
    segments = frames.values[0, :90].tensor_split([40, 75])
    expected = torch.stack([torch.cat([segment.mean(0), segment.std(0, correction=0)]) for segment in segments])
    torch.testing.assert_close(beat_moments(frames, times)[0, :3], expected)
