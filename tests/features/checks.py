"""The checks that all transforms share.

A transform is a module from `(waveforms, lengths)` to streams, on waveforms of one loudness that are zero in their
padding. `FeatureExtractor` makes one of any feature set:

    @pytest.mark.parametrize("check", CHECKS)
    def test_texture_is_a_sound_transform(check):
        check(FeatureExtractor(FeatureSettings(("texture",))))
"""

import copy

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from torch.nn.utils.rnn import pad_sequence

from collannot_torch.features.settings import FACTS, SAMPLE_RATE
from collannot_torch.features.streams import Song, separate


def music(seconds: float, bpm: float = 120.0, seed: int = 0) -> Tensor:
    """`(samples,)`: a drum hit and a new decaying note on each beat from 0.25 s on, over faint noise."""
    generator = torch.Generator().manual_seed(seed)
    time = torch.arange(round(seconds * SAMPLE_RATE), dtype=torch.float64) / SAMPLE_RATE
    beats = (time - 0.25) * bpm / 60 + 2
    since = beats.frac() * 60 / bpm
    pitches = 220 * 2 ** (torch.randint(12, (int(beats[-1]) + 1,), generator=generator) / 12)
    note = sum(torch.sin(2 * torch.pi * k * pitches[beats.long()] * since) / k for k in (1, 2, 3))
    noise = torch.randn(len(time), generator=generator)
    return (0.2 * note * (-5 * since).exp() + noise * (0.3 * (-40 * since).exp() + 0.003)).float()


def run(transform: nn.Module, *rows: Tensor, padding: float = 0.0) -> list[Song]:
    waveforms = pad_sequence(list(rows), batch_first=True, padding_value=padding)
    with torch.no_grad():
        return separate(transform(waveforms, torch.tensor([len(row) for row in rows], device=waveforms.device)))


def assert_same(song: Song, expected: Song, tolerance: float = 2e-3) -> None:
    torch.testing.assert_close(song, expected, rtol=tolerance, atol=tolerance)


def batch_and_padding_do_not_matter(transform: nn.Module) -> None:
    rows = [music(4.3, 100), music(7.01, 140, seed=1), music(0.7, seed=2)]
    for row, song in zip(rows, run(transform, *rows, padding=0.5), strict=True):
        assert_same(song, run(transform, row)[0])


def level_and_offset_do_not_matter(transform: nn.Module) -> None:
    row = music(4.0)
    original, quiet, offset = run(transform, row, row / 100, row + 0.1)
    assert_same(quiet, original)
    assert_same(offset, original)


def input_is_unchanged(transform: nn.Module) -> None:
    waveforms, lengths = music(1.0)[None], torch.tensor([12_000])
    transform(waveforms, lengths)
    assert torch.equal(waveforms[0], music(1.0))
    assert lengths.tolist() == [12_000]


def silence_and_short_input_give_finite_values_and_gradients(transform: nn.Module) -> None:
    half = SAMPLE_RATE // 2
    click = torch.zeros(half).index_fill(0, torch.tensor(half // 2), 1.0)
    waveforms = torch.stack([torch.zeros(half), torch.full((half,), 0.3), click, music(0.5)]).requires_grad_()
    streams = transform(waveforms, torch.full((4,), half))
    for name, steps in streams.items():
        assert steps.values.isfinite().all(), name
        assert ((steps.lengths >= 1) & (steps.lengths <= steps.values.shape[1])).all(), name
    sum(steps.values.sum() for steps in streams.values()).backward()
    assert waveforms.grad.isfinite().all()


def gradients_match_finite_differences(transform: nn.Module) -> None:
    precise = copy.deepcopy(transform).double()
    waveforms = music(1.5).double()[None].requires_grad_()

    def features(waveforms: Tensor) -> Tensor:
        streams = precise(waveforms, torch.tensor([waveforms.shape[1]]))
        return torch.cat([steps.mean() for name, steps in streams.items() if name not in FACTS], dim=1)

    # Along a few random directions, so that a failure is reported without building the whole Jacobian.
    directions = torch.randn(3, waveforms.shape[1], dtype=torch.float64)
    amounts = torch.zeros(1, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda amounts: features(waveforms + amounts @ directions), amounts, eps=1e-9, atol=1e-3, fast_mode=True
    )


def runs_on_the_device_of_its_input_without_synchronising(transform: nn.Module) -> None:
    """Fake tensors refuse to mix devices and have no values for the host to read."""
    moved = copy.deepcopy(transform).to("meta")
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        streams = moved(torch.empty(2, SAMPLE_RATE, device="meta"), torch.empty(2, dtype=torch.long, device="meta"))
    assert {tensor.device.type for steps in streams.values() for tensor in steps} == {"meta"}


CHECKS = [
    batch_and_padding_do_not_matter,
    level_and_offset_do_not_matter,
    input_is_unchanged,
    silence_and_short_input_give_finite_values_and_gradients,
    gradients_match_finite_differences,
    runs_on_the_device_of_its_input_without_synchronising,
]


def gpu_equals_cpu(transform: nn.Module, gpu: torch.device) -> None:
    """Apart from `CHECKS`, because it needs the `gpu` fixture."""
    rows = [music(4.3, 100), music(7.01, 140, seed=1)]
    on_gpu = run(copy.deepcopy(transform).to(gpu), *(row.to(gpu) for row in rows))
    for song, expected in zip(on_gpu, run(transform, *rows), strict=True):
        assert_same(song, expected, tolerance=1e-2)
