import torch

from collannot_torch.features.backbones.musicnn.log_mel import PATCH_SAMPLES
from collannot_torch.training.end_to_end.augmentation import CROP_SAMPLES, augment


def augmented(patch, seed=0):
    return augment(patch.expand(16, 1, -1), torch.Generator().manual_seed(seed))[:, 0]


def test_a_tone_keeps_its_pitch_and_changes_its_level_by_a_few_decibels():
    crops = augmented(0.1 * 2**0.5 * torch.sin(2 * torch.pi * 1000 / 16_000 * torch.arange(PATCH_SAMPLES)))
    assert (torch.fft.rfft(crops).abs().argmax(1) == 1000 * CROP_SAMPLES // 16_000).all()
    assert 1 < (20 * (crops.std(1) / 0.1).log10()).std() < 5


def test_crops_start_at_different_places():
    click = torch.zeros(PATCH_SAMPLES).index_fill(0, torch.tensor(20_000), 1.0)
    assert len(augmented(click).argmax(1).unique()) > 12


def test_the_generator_alone_decides():
    patch = torch.randn(PATCH_SAMPLES)
    assert torch.equal(augmented(patch), augmented(patch))
    assert not torch.equal(augmented(patch), augmented(patch, seed=1))
