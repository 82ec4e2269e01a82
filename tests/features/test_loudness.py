import pytest
import torch

from collannot_torch.features.loudness import TARGET_RMS, normalise_loudness


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-5, 0), (32768, 0), (0.01, 0.3)])
def test_any_level_and_offset_come_out_the_same(gain, offset):
    row = torch.randn(1, 8000)
    expected = TARGET_RMS * (row - row.mean()) / row.std(correction=0)
    result = normalise_loudness(gain * row + offset, torch.tensor([8000]))
    torch.testing.assert_close(result, expected, rtol=0, atol=1e-5)


def test_padding_is_not_measured_and_becomes_zero():
    rows = torch.randn(1, 8000)
    result = normalise_loudness(rows, torch.tensor([3000]))
    torch.testing.assert_close(result[:, :3000], normalise_loudness(rows[:, :3000], torch.tensor([3000])))
    assert not result[:, 3000:].any()


def test_silence_stays_silent():
    assert not normalise_loudness(torch.zeros(1, 8000), torch.tensor([8000])).any()
