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
"""Samples in a batch on a GPU."""

CPU_BATCH = 4 * 30 * SAMPLE_RATE
"""Samples in a batch on a CPU, where each second takes about 1 MB. Less spends more time in Python, and more outgrows
the processor's cache. Each thread may have this much under analysis, and longer sections take the share of several."""

MOST_THREADS = 16
"""More would wait for the interpreter, and the allocator keeps memory for each."""

SIMILAR_LENGTH = 0.75
"""No section of a batch is shorter than this share of the longest."""


class Request(NamedTuple):
    """One section that waits for its streams."""

    waveform: np.ndarray
    long_song: bool
    group: object = None
    """Only sections of one group share a batch."""


class Analyser:
    """Takes sections from any thread. It holds only a few, and makes a caller with more wait."""

    def __init__(self, settings: FeatureSettings, device: torch.device, cores: int, beats: bool = True) -> None:
        self._settings, self._device, self._beats = settings, device, beats
        if device.type == "cpu":
            threads = min(cores, MOST_THREADS)
            self._batch_samples, self._capacity = CPU_BATCH, max(threads, 4) * CPU_BATCH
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

    def submit(self, waveforms: Sequence[np.ndarray], long_song: bool) -> list[Future[Song]]:
        """On a CPU only sections of one call share a batch, so that not even rounding depends on other files."""
        group = object() if self._device.type == "cpu" else None
        with self._change:
            self._change.wait_for(lambda: _samples(self._waiting.values()) < self._capacity)
            if self._closed:
                raise CancelledError
            results: list[Future[Song]] = [Future() for _ in waveforms]
            for result, waveform in zip(results, waveforms, strict=True):
                self._threads.submit(self._run_next_batch, self.prepare())
                self._waiting[result] = Request(waveform, long_song, group)
            return results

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
            songs = analyse(extractor.result(), list(batch.values()), self._device, self._beats)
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
        alike = (request.long_song, request.group) == (waiting[0].long_song, waiting[0].group)
        if alike and low >= SIMILAR_LENGTH * high and (len(rows) + 1) * high <= samples:
            rows.append(row)
            shortest, longest = low, high
    return rows


def analyse(extractor: nn.Module, requests: Sequence[Request], device: torch.device, beats: bool = True) -> list[Song]:
    """The streams of one batch, on the CPU. A batch that does not fit on the device is halved."""
    lengths = [len(request.waveform) for request in requests]
    pinned = device.type == "cuda"
    waveforms = torch.zeros(len(requests), max(lengths), dtype=torch.float32, pin_memory=pinned)
    for row, request in zip(waveforms.numpy(), requests, strict=True):
        row[: len(request.waveform)] = request.waveform
    try:
        with torch.inference_mode():
            batch = waveforms.to(device, non_blocking=pinned), torch.tensor(lengths, device=device)
            streams = extractor(*batch, requests[0].long_song, beats)
        return separate(streams)  # Its copies are ordinary tensors, which can be trained on.
    except torch.OutOfMemoryError:
        if len(requests) == 1:
            raise CollannotError(f"{device} has too little free memory to analyse one section of a song") from None
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    half = len(requests) // 2
    return analyse(extractor, requests[:half], device, beats) + analyse(extractor, requests[half:], device, beats)
