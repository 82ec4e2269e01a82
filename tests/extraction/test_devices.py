from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.overrides import TorchFunctionMode

from collannot_torch import Tagger
from collannot_torch.errors import CollannotError
from collannot_torch.extraction.devices import choose_device, single_core_threads
from tests.audio.sounds import tune


@pytest.fixture
def fourth_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)


def test_a_gpu_is_chosen_with_the_index_of_this_process_unless_the_user_says_otherwise(fourth_gpu, monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))
    assert [str(choose_device(name)) for name in (None, "cuda", "cuda:1", "mps")] == ["cuda:3"] * 2 + ["cuda:1", "mps"]
    monkeypatch.setenv("COLLANNOT_DEVICE", "cpu")
    assert (str(choose_device()), str(choose_device("auto"))) == ("cpu", "cuda:3")


def test_a_gpu_without_kernels_is_passed_over_with_the_reason_or_refused_if_named(fourth_gpu, monkeypatch, caplog):
    def launch(size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider")

    monkeypatch.setattr(torch, "ones", launch)
    assert choose_device() == choose_device() == torch.device("cpu")
    assert ["no kernel image" in message for message in caplog.messages] == [True]
    with pytest.raises(CollannotError, match=r"cannot use the device cuda: .* available$"):
        choose_device("cuda")


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "xla"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(CollannotError, match=name):
        choose_device(name)


def test_our_threads_use_one_core_and_the_users_keep_their_setting():
    original = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with single_core_threads(2) as ours, ThreadPoolExecutor(1) as theirs:
            assert ours.submit(torch.get_num_threads).result() == 1
            assert theirs.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(original)


def test_tagging_makes_no_float64_which_apples_gpus_lack(musicnn_weights):
    kinds = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            kinds.add(getattr(result, "dtype", None))
            return result

    tagger = Tagger.load("default", "cpu")
    tagger.tag(tune(1))  # Builds the filters, which happens on the CPU.
    with Watch():
        tagger.tag(tune(1))
    assert torch.float32 in kinds
    assert kinds.isdisjoint({torch.float64, torch.complex128})
