import time
from contextlib import closing

import numpy as np
import pytest
import torch

from collannot_torch.errors import CollannotError
from collannot_torch.extraction import analyser
from collannot_torch.extraction.analyser import Request, analyse, choose_batch
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Steps


def excerpts(*lengths, long_song=False):
    return [Request(np.ones(length, np.float32), long_song) for length in lengths]


def extractor_with_room_for(rows):
    def extractor(waveforms, lengths, long_song, beats):
        if len(waveforms) > rows:
            raise torch.OutOfMemoryError
        return {"sum and length": Steps.single(torch.stack([waveforms.sum(1), lengths], 1))}

    return extractor


def test_a_batch_holds_the_oldest_section_and_those_like_it():
    waiting = [*excerpts(100, 20, 90), *excerpts(100, long_song=True), *excerpts(300, 110, 100)]
    assert choose_batch(waiting, samples=1000) == [0, 2, 5, 6]
    assert choose_batch(waiting, samples=330) == [0, 2, 5]
    assert choose_batch(waiting, samples=0) == [0]


def test_a_batch_that_does_not_fit_is_split():
    songs = analyse(extractor_with_room_for(2), excerpts(3, 4, 5, 6, 7), torch.device("cpu"))
    assert [song["sum and length"].tolist() for song in songs] == [[[length, length]] for length in range(3, 8)]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_every_section_gets_its_own_result_within_the_memory_bound(monkeypatch, device):
    running, loads = [], []

    def measure(extractor, batch, device, beats):
        running.append(samples := sum(len(excerpt.waveform) for excerpt in batch))
        loads.append(sum(running))
        time.sleep(0.001)
        running.remove(samples)
        return [{"length": len(excerpt.waveform)} for excerpt in batch]

    monkeypatch.setattr(analyser, "analyse", measure)
    monkeypatch.setattr(analyser, "build_extractor", lambda settings, device: None)
    monkeypatch.setattr(analyser, "CPU_BATCH", 100)
    monkeypatch.setattr(analyser, "GPU_BATCH", 200)
    lengths = np.random.default_rng(0).integers(10, 100, 200).tolist()
    with closing(analyser.Analyser(FeatureSettings(("duan",)), torch.device(device), cores=4)) as threads:
        results = [result for own in excerpts(*lengths) for result in threads.submit([own.waveform], False)]
        assert [result.result()["length"] for result in results] == lengths
    assert max(loads) <= (500 if device == "cpu" else 600)


def test_on_a_cpu_only_the_sections_of_one_call_share_a_batch(monkeypatch):
    monkeypatch.setattr(analyser, "analyse", lambda _, batch, *rest: [len(batch)] * len(batch))
    monkeypatch.setattr(analyser, "build_extractor", lambda settings, device: time.sleep(0.05))
    with closing(analyser.Analyser(FeatureSettings(("duan",)), torch.device("cpu"), cores=1)) as threads:
        calls = [threads.submit([np.ones(100)] * count, True) for count in (1, 3, 2)]
        assert [result.result() for call in calls for result in call] == [1, 3, 3, 3, 2, 2]


def test_a_device_too_small_for_one_section_is_named():
    with pytest.raises(CollannotError, match="cpu has too little free memory"):
        analyse(extractor_with_room_for(0), excerpts(3, 4), torch.device("cpu"))


def test_every_thread_works_on_the_callers_gpu_and_linear_algebra_is_loaded_once_before(monkeypatch):
    events = []
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: events.append(f"thread on {device}"))
    monkeypatch.setattr(torch, "eye", lambda size, device: device)
    monkeypatch.setattr(torch.linalg, "cholesky", lambda device: events.append(f"linalg on {device}"))
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, device: module)
    monkeypatch.setattr("collannot_torch.features.extractor.FeatureExtractor", lambda settings: torch.nn.Identity())
    monkeypatch.setattr(analyser, "build_extractor", analyser.build_extractor.__wrapped__)
    monkeypatch.setattr(
        analyser, "analyse", lambda _, batch, device, beats: [events.append(f"{device}") for _ in batch]
    )
    with closing(analyser.Analyser(FeatureSettings(("duan",)), torch.device("cuda:3"), cores=4)) as threads:
        for result in threads.submit([np.ones(10), np.ones(100)], False):
            result.result()
    assert events[0] == "thread on cuda:3"
    assert [event for event in events if event != events[0]] == ["linalg on cuda:3", "cuda:3", "cuda:3"]
