"""Many files at once on this machine: each is looked up in the cache, or else decoded and analysed."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from collannot_torch.audio.decoders import Decoders
from collannot_torch.audio.recording import Excerpt
from collannot_torch.errors import AudioError
from collannot_torch.extraction.analyser import Analyser
from collannot_torch.extraction.cache import FeatureCache
from collannot_torch.extraction.extracted import Extracted, Section
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from collannot_torch.features.streams import Song

FILES_AHEAD_PER_CORE = 4
FILES_AHEAD_FOR_GPU = 128


def extract_here(
    paths: Iterable[str], settings: FeatureSettings, device: torch.device | str | None, cores: int
) -> Generator[Extracted, None, None]:
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    ahead = FILES_AHEAD_PER_CORE * cores + (0 if device.type == "cpu" else FILES_AHEAD_FOR_GPU)
    run = _Run(settings, device, cores)
    # A thread follows each file on its way, and mostly waits.
    with ThreadPoolExecutor(ahead, "file") as threads:
        started: deque[Future[Extracted]] = deque()
        try:
            for path in paths:
                started.append(threads.submit(run.extract, str(path)))
                if len(started) == ahead:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            run.close()


class _Run:
    def __init__(self, settings: FeatureSettings, device: torch.device, cores: int) -> None:
        self.settings = settings
        self.cache = FeatureCache(settings)
        self.decoders = Decoders(cores)
        self.analyser = Analyser(settings, device, cores)

    def extract(self, path: str) -> Extracted:
        try:
            version = _version(path)
            key = self.cache.key(path)
            if (data := self.cache.load(key)) is None:
                data = self._compute(path).to_bytes()
                if _version(path) == version:
                    self.cache.save(key, data)
        except AudioError as error:
            return Extracted(path, error=str(error))
        return Extracted.from_bytes(path, data)

    def close(self) -> None:
        self.decoders.close()
        self.analyser.close()

    def _compute(self, path: str) -> Extracted:
        submitted: list[tuple[float, float, Future[Song]]] = []

        def submit(excerpt: Excerpt) -> None:
            end = excerpt.start + len(excerpt.waveform) / SAMPLE_RATE
            submitted.append((excerpt.start, end, self.analyser.submit(excerpt)))

        self.analyser.prepare()
        duration = self.decoders.read(path, self.settings.section_seconds, submit)
        sections = [Section(start, end, song.result()) for start, end, song in submitted]
        if not all(np.isfinite(values.numpy()).all() for section in sections for values in section.song.values()):
            raise AudioError("its features are not finite")
        return Extracted(path, duration, sections)


def _version(path: str) -> tuple[int, int] | None:
    """A file that is still being copied or downloaded must not be cached under what it held at first."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns
