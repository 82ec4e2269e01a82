import math

import pytest
import torch

from collannot_torch.features.backbones.musicnn import MelPower, compress
from collannot_torch.features.backbones.musicnn.encoder import FrontEnd
from tests.features.checks import music


def test_it_starts_as_the_front_end_that_musicnn_was_trained_on():
    rows = music(1.0)[None]
    torch.testing.assert_close(FrontEnd(2.0)(rows), compress(MelPower()(2 * rows)), atol=1e-4, rtol=0)


def test_a_shift_of_one_puts_each_linear_band_on_its_neighbour():
    front_end = FrontEnd(1.0).requires_grad_(False)
    before = front_end.filters()
    front_end.shift.fill_(1)
    torch.testing.assert_close(front_end.filters()[:, :25], before[:, 1:26])


def test_a_filters_area_follows_its_gain_and_not_its_width():
    front_end = FrontEnd(1.0).requires_grad_(False)
    front_end.width.fill_(1)
    front_end.gain.fill_(math.log(3))
    assert (31.25 * front_end.filters()[:, 50:90].sum(0)).tolist() == pytest.approx([3] * 40, rel=0.02)


def test_full_adaptation_removes_the_level_of_loud_audio():
    front_end, noise = FrontEnd(1.0).requires_grad_(False), torch.randn(1, 8000)
    front_end.adaptation.fill_(1)
    torch.testing.assert_close(front_end(noise), front_end(10 * noise), atol=1e-3, rtol=0)


def test_every_parameter_and_the_waveform_get_finite_gradients_even_beside_silence():
    front_end, rows = FrontEnd(1.0), torch.stack([music(0.5), torch.zeros(8000)]).requires_grad_()
    front_end(rows).square().sum().backward()
    for tensor in (rows, *front_end.parameters()):
        assert tensor.grad.isfinite().all()
        assert tensor.grad.any()
