"""Decoding, downmixing and resampling, about a second at a time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, reduce
from itertools import chain, groupby
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from collannot_torch.audio.container import audio_stream, links, open_container, packets, read_links
from collannot_torch.audio.files import Source, Stretch, open_audio
from collannot_torch.errors import AudioError
from collannot_torch.features.settings import SAMPLE_RATE

LONGEST_HOURS = 24

RUN_IN = 0.5
"""Seconds decoded before a stretch, since the first frames after a seek lack what earlier ones would have given."""

CANCELLED = 0.1
"""If the mean keeps less of a channel's energy (a correlation below -0.8), one is wired the wrong way round."""

LOUDEST = 2.0**32
"""Some programs write float files on the scale of integers. A sample beyond that is damage."""


def decode(source: Source, rate: int = SAMPLE_RATE, *, stereo: bool = False) -> Iterator[np.ndarray]:
    """The audio of a file, or of a stretch of it, as consecutive float32 blocks `(samples,)` or `(samples, 2)`."""
    path, start, end = Stretch.of(source)
    with open_audio(path) as file:
        yield from AudioReader(file).decode(start, end, rate, stereo=stereo)


class AudioReader:
    """Decodes one stretch of an open file after another. What FFmpeg has found out about the file serves them all."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def decode(self, start: float, end: float, rate: int, *, stereo: bool = False) -> Iterator[np.ndarray]:
        try:
            time, frames = self._seek(start) or (0.0, self._from_the_top())
            position, first, last = round(time * rate), round(start * rate), round(min(end, 1e9) * rate)
            for block in (_as_stereo if stereo else _resample)(_gather(frames), rate):
                if len(wanted := block[max(first - position, 0) : max(last - position, 0)]):
                    yield wanted
                if (position := position + len(block)) >= last:
                    return
                check_length(position / rate)
        except av.FFmpegError as error:
            raise AudioError(f"the audio cannot be decoded: {error.strerror}") from error
        if start and position <= first:
            raise AudioError(f"it ends at {position / rate:.1f} s, before the stretch that starts at {start:g} s")

    def stated_duration(self) -> float:
        """The seconds that the file holds by its headers or packets, or 0 if they do not say. Ask before decoding."""
        if not self._seekable:
            return 0.0
        container, _ = self._seekable
        if container.format.name in ("mp3", "aac"):  # FFmpeg may only have guessed from the first bit rate.
            times, unit = deque((packet.pts for packet in packets(container)), 2), audio_stream(container).time_base
            return float((times[0] or 0) * unit) if times and unit else 0.0
        return (container.duration or 0) / av.time_base

    @cached_property
    def _seekable(self) -> tuple[InputContainer, float] | None:
        """The container and the time of its first frame. None for a chained file, or one whose frames have no times."""
        if len(links(self._file)) == 1:
            container = open_container(self._file)
            with suppress(av.FFmpegError, AudioError):
                if (origin := next(_frames(container)).time) is not None:
                    return container, origin
        return None

    def _seek(self, start: float) -> tuple[float, Iterator[av.AudioFrame]] | None:
        """The frames from a little before `start`, and the time of the first. None if it cannot be sought."""
        if start > RUN_IN and self._seekable:
            container, origin = self._seekable
            with suppress(av.FFmpegError, AudioError):
                container.seek(math.floor((origin + start - RUN_IN) * av.time_base))
                frames = _frames(container)
                if (landing := next(frames)).time is not None and landing.time - origin <= start:
                    return landing.time - origin, chain([landing], frames)
        return None

    def _from_the_top(self) -> Iterator[av.AudioFrame]:
        vars(self).pop("_seekable", None)  # Its container would not know that the file's position has moved.
        return read_links(self._file, _frames_of_link)


def check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise AudioError(f"longer than the limit of {LONGEST_HOURS} hours")


def _frames_of_link(link: BinaryIO) -> Iterator[av.AudioFrame]:
    with open_container(link) as container:
        check_length((container.duration or 0) / av.time_base)
        yield from _frames(container)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Like a player, skip damaged packets and stop where the file is cut off, unless little else is left."""
    good = bad = 0
    for packet in packets(container):
        try:
            frames = packet.decode()
        except av.FFmpegError:
            bad += 1
        else:
            good += bool(frames)
            yield from frames
    if not good:
        raise AudioError("holds no audio that can be decoded")
    if bad > good:
        raise AudioError("most of its audio is damaged or copy-protected")


def _gather(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Join frames to about a second: the later steps cost more per call than per sample."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError:  # The rate, layout or sample format has changed.
            yield from queue.read_many(queue.samples)
            queue = av.AudioFifo()
            queue.write(frame)
        if queue.samples >= frame.sample_rate:
            yield from queue.read_many(queue.samples)
    yield from queue.read_many(queue.samples)


def _resample(frames: Iterable[av.AudioFrame], wanted_rate: int) -> Iterator[np.ndarray]:
    downmix = _Downmix()
    for rate, stretch in groupby(frames, key=lambda frame: frame.sample_rate):
        resampler = av.AudioResampler("flt", "mono", wanted_rate)
        for frame in stretch:
            mono = av.AudioFrame.from_ndarray(downmix(frame)[None], "flt", "mono")
            mono.sample_rate = rate
            yield from (block.to_ndarray()[0] for block in resampler.resample(mono))
        yield from (block.to_ndarray()[0] for block in resampler.resample(None))


def _as_stereo(frames: Iterable[av.AudioFrame], wanted_rate: int) -> Iterator[np.ndarray]:
    for _, stretch in groupby(frames, key=lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        resampler = av.AudioResampler("flt", "stereo", wanted_rate)
        for frame in chain(stretch, [None]):
            yield from (block.to_ndarray().reshape(-1, 2) for block in resampler.resample(frame))


class _Downmix:
    """The mean of the channels. Two that have so far cancelled each other are subtracted instead."""

    def __init__(self) -> None:
        self.mean_energy = 0.0
        self.left_energy = 0.0

    def __call__(self, frame: av.AudioFrame) -> np.ndarray:
        channels, full_scale = _channels(frame)
        weight = np.float32(1 / (len(channels) * full_scale))
        mean = reduce(np.add, channels) * weight
        if len(channels) != 2:
            return mean
        left, right = channels
        self.mean_energy += float(mean @ mean)
        self.left_energy += float(left @ left) / full_scale**2
        return (left - right) * weight if self.mean_energy < CANCELLED * self.left_energy else mean


def _channels(frame: av.AudioFrame) -> tuple[np.ndarray, float]:
    """Finite float32 `(channels, samples)`, and the value of full scale."""
    samples = frame.to_ndarray()
    if frame.format.is_packed:
        samples = samples.reshape(frame.samples, -1).T
    if samples.dtype.kind == "u":
        return samples.astype(np.float32, order="C") - 128, 128
    if samples.dtype.kind == "i":
        return samples.astype(np.float32, order="C"), 2 ** (frame.format.bits - 1)
    if not -LOUDEST <= samples.min() <= samples.max() <= LOUDEST:
        samples = np.where(np.abs(samples) <= LOUDEST, samples, 0)
    return np.ascontiguousarray(samples, np.float32), 1
