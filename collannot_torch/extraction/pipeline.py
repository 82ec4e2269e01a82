"""Many files at once: each is looked up in the cache, or else decoded and analysed."""

import json
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from dataclasses import asdict

import numpy as np
import torch

from collannot_torch.audio.decoders import Decoders, allowed_cores, in_order
from collannot_torch.audio.files import Source, Stretch, stamp_of
from collannot_torch.audio.recording import Excerpt, Recording
from collannot_torch.config import build
from collannot_torch.errors import AudioError
from collannot_torch.extraction.analyser import Analyser
from collannot_torch.extraction.devices import choose_device
from collannot_torch.extraction.extracted import LONG_SONG, Extracted, Section
from collannot_torch.extraction.storage import FeatureCache
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Song

FILES_AHEAD_PER_CORE = 4
FILES_AHEAD_FOR_GPU = 128

SECTIONS_AT_ONCE = 4
"""So many of a song go to the analyser together. It is at least `LONG_SONG`."""


def extract(
    sources: Iterable[Source],
    settings: FeatureSettings,
    *,
    device: torch.device | str | None = None,
    cluster: str | None = None,
    cache: bool = True,
    beats: bool = True,
) -> Generator[Extracted, None, None]:
    """The features of each file or stretch, or the reason why it has none, in the order of `sources`.

    Work starts with the first result asked for, and keeps a few files ahead. `choose_device` settles the device.
    With `cluster`, the address of a Ray cluster, its machines do the work and must see the files at the same paths.
    Without `cache`, the feature cache is neither read nor written. Without `beats` as well, the streams that
    only list the beats may be left out, which saves time.
    """
    build(FeatureSettings, json.loads(json.dumps(asdict(settings))), "features")  # Checks their ranges.
    if cluster:
        from collannot_torch.extraction.cluster import extract_on_cluster

        return extract_on_cluster(sources, settings, cluster, cache)
    # Chosen now, since a generator's body may run in another thread, which has another current GPU.
    return extract_here(sources, settings, choose_device(device), allowed_cores(), cache, beats)


def extract_here(
    sources: Iterable[Source],
    settings: FeatureSettings,
    device: torch.device,
    cores: int,
    cache: bool = True,
    beats: bool = True,
) -> Generator[Extracted, None, None]:
    """A thread follows each file on its way through a decoder process and the analyser, and mostly waits."""
    ahead = FILES_AHEAD_PER_CORE * cores + (0 if device.type == "cpu" else FILES_AHEAD_FOR_GPU)
    run = _Run(settings, device, cores, cache, beats)
    yield from in_order(run.extract, map(Stretch.of, sources), ahead, run.close)


class _Run:
    def __init__(self, settings: FeatureSettings, device: torch.device, cores: int, cache: bool, beats: bool) -> None:
        self.settings = settings
        self.cache = FeatureCache(settings) if cache else None
        self.decoders = Decoders(cores)
        self.analyser = Analyser(settings, device, cores, beats or cache)

    def extract(self, stretch: Stretch) -> Extracted:
        try:
            if not self.cache:
                return self._compute(stretch)
            stamp = stamp_of(stretch.path)
            key = self.cache.key(self.decoders.identify(stretch.path), stretch)
            if data := self.cache.load(key):
                return Extracted.from_bytes(stretch.path, data)
            extracted = self._compute(stretch)
        except AudioError as error:
            return Extracted(stretch.path, error=str(error))
        if stamp and stamp.is_current():  # A file that is still being copied no longer holds what was identified.
            self.cache.save(key, extracted.to_bytes())
        return extracted

    def close(self) -> None:
        self.decoders.close()
        self.analyser.close()

    def _compute(self, stretch: Stretch) -> Extracted:
        settings = self.settings
        held: list[Excerpt] = []
        submitted: list[tuple[float, float, Future[Song]]] = []

        def submit() -> None:
            long_song = len(submitted) + len(held) >= LONG_SONG
            songs = self.analyser.submit([waveform for _, waveform in held], long_song)
            for (start, waveform), song in zip(held, songs, strict=True):
                submitted.append((start, start + len(waveform) / settings.sample_rate, song))
            held.clear()

        def receive(excerpt: Excerpt) -> None:
            held.append(excerpt)
            if len(held) == SECTIONS_AT_ONCE:
                submit()

        self.analyser.prepare()
        recording = Recording(
            stretch.absolute(), settings.section_seconds, settings.sample_rate, settings.listen_seconds
        )
        recording = self.decoders.read(recording, receive)
        if held:
            submit()
        sections = [Section(start, end, song.result()) for start, end, song in submitted]
        if not all(np.isfinite(values.numpy()).all() for section in sections for values in section.song.values()):
            raise AudioError("its features are not finite")
        return Extracted(stretch.path, recording.duration, sections, partial=recording.partial)
