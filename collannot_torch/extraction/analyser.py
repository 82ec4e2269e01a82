"""Sections in, streams out: the batching and the threads around a `FeatureExtractor`."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError, Future
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from collannot_torch.errors import CollannotError
from collannot_torch.extraction.devices import single_core_threads
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from collannot_torch.features.streams import Song, separate

GPU_BATCH = 64 * 30 * SAMPLE_RATE
"""Samples in a batch on a GPU. On a CPU each section goes alone, which keeps its tensors in the core's cache."""

CPU_AT_ONCE = 480 * SAMPLE_RATE
"""No section starts while this many samples are under analysis. Each second of them takes about 1 MB."""

MOST_THREADS = 16
"""More would wait for that bound, and the allocator keeps memory for each."""

SIMILAR_LENGTH = 0.75
"""No section of a batch is shorter than this share of the longest."""


class Request(NamedTuple):
    """One section that waits for its streams."""

    waveform: np.ndarray
    long_song: bool


class Analyser:
    """Takes sections from any thread. It holds only a few, and makes a caller with more wait."""

    def __init__(self, settings: FeatureSettings, device: torch.device, cores: int) -> None:
        self._settings, self._device = settings, device
        if device.type == "cpu":
            threads, self._batch_samples, self._capacity = min(cores, MOST_THREADS), 0, CPU_AT_ONCE
        else:  # One thread fills a batch while the other's is on the device.
            threads, self._batch_samples, self._capacity = 2, GPU_BATCH, 2 * GPU_BATCH
        self._threads = single_core_threads(threads, device)
        self._running = 0
        self._waiting: dict[Future[Song], Request] = {}
        self._change = threading.Condition()
        self._closed = False
        self._extractor: Future[nn.Module] | None = None

    def prepare(self) -> Future[nn.Module]:
        """Begin to build the extractor, which may take a download. Called early, that overlaps the decoding."""
        with self._change:
            if self._extractor is None:
                self._extractor = self._threads.submit(build_extractor, self._settings, self._device)
            return self._extractor

    def submit(self, waveform: np.ndarray, long_song: bool) -> Future[Song]:
        with self._change:
            self._change.wait_for(lambda: _samples(self._waiting.values()) < self._capacity)
            if self._closed:
                raise CancelledError
            self._threads.submit(self._run_next_batch, self.prepare())
            result: Future[Song] = Future()
            self._waiting[result] = Request(waveform, long_song)
            return result

    def close(self) -> None:
        with self._change:
            self._closed = True
            while self._waiting:
                self._waiting.popitem()[0].cancel()
            self._change.notify_all()
        self._threads.shutdown(cancel_futures=True)

    def _run_next_batch(self, extractor: Future[nn.Module]) -> None:
        if not (batch := self._take_batch()):
            return
        try:
            songs = analyse(extractor.result(), list(batch.values()), self._device)
        except BaseException as error:
            for result in batch:
                result.set_exception(error)
        else:
            for result, song in zip(batch, songs, strict=True):
                result.set_result(song)
        with self._change:
            self._running -= _samples(batch.values())
            self._change.notify_all()

    def _take_batch(self) -> dict[Future[Song], Request]:
        """Empty if earlier batches have taken all that was waiting."""
        with self._change:
            self._change.wait_for(lambda: self._running < self._capacity)
            results = list(self._waiting)
            rows = choose_batch(list(self._waiting.values()), self._batch_samples) if results else []
            batch = {results[row]: self._waiting.pop(results[row]) for row in rows}
            self._running += _samples(batch.values())
            self._change.notify_all()
            return batch


def _samples(requests: Iterable[Request]) -> int:
    return sum(len(request.waveform) for request in requests)


@lru_cache(maxsize=2)
def build_extractor(settings: FeatureSettings, device: torch.device) -> nn.Module:
    from collannot_torch.features.extractor import FeatureExtractor

    # CUDA's linear algebra is loaded by its first call, which fails if two threads make it at once (pytorch#90613).
    torch.linalg.cholesky(torch.eye(1, device=device if device.type == "cuda" else "cpu"))
    return FeatureExtractor(settings).to(device).eval()


def choose_batch(waiting: Sequence[Request], samples: int) -> list[int]:
    """The first, and as many of similar length as fit with it in `samples`, padding included."""
    rows = [0]
    shortest = longest = len(waiting[0].waveform)
    for row, request in enumerate(waiting[1:], 1):
        low, high = min(shortest, len(request.waveform)), max(longest, len(request.waveform))
        alike = request.long_song == waiting[0].long_song and low >= SIMILAR_LENGTH * high
        if alike and (len(rows) + 1) * high <= samples:
            rows.append(row)
            shortest, longest = low, high
    return rows


def analyse(extractor: nn.Module, requests: Sequence[Request], device: torch.device) -> list[Song]:
    """The streams of one batch, on the CPU. A batch that does not fit on the device is halved."""
    lengths = [len(request.waveform) for request in requests]
    pinned = device.type == "cuda"
    waveforms = torch.zeros(len(requests), max(lengths), dtype=torch.float32, pin_memory=pinned)
    for row, request in zip(waveforms.numpy(), requests, strict=True):
        row[: len(request.waveform)] = request.waveform
    try:
        with torch.inference_mode():
            batch = waveforms.to(device, non_blocking=pinned), torch.tensor(lengths, device=device)
            streams = extractor(*batch, requests[0].long_song)
        return separate(streams)  # Its copies are ordinary tensors, which can be trained on.
    except torch.OutOfMemoryError:
        if len(requests) == 1:
            raise CollannotError(f"{device} has too little free memory to analyse one section of a song") from None
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    half = len(requests) // 2
    return analyse(extractor, requests[:half], device) + analyse(extractor, requests[half:], device)
