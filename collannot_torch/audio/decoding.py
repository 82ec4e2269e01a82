"""Decoding, downmixing and resampling, about a second at a time."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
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
        try:
            time, frames = _seek(file, start) or (0.0, read_links(file, _frames_of_link))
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


def stated_duration(path: str) -> float:
    """The seconds that a file holds by its headers or packets, without decoding. It is 0 if they do not say."""
    with open_audio(path) as file:
        if len(links(file)) > 1:
            return 0.0
        with open_container(file) as container:
            stream = audio_stream(container)
            if container.format.name in ("mp3", "aac"):  # FFmpeg may only have guessed from the first bit rate.
                times = deque((packet.pts for packet in packets(container)), maxlen=2)
                return float((times[0] or 0) * stream.time_base) if times and stream.time_base else 0.0
            return (container.duration or 0) / av.time_base


def check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise AudioError(f"longer than the limit of {LONGEST_HOURS} hours")


def _seek(file: BinaryIO, start: float) -> tuple[float, Iterator[av.AudioFrame]] | None:
    """The frames from a little before `start`, and the time of the first. None if they must be read from the top."""
    if start <= RUN_IN or len(links(file)) > 1:
        return None
    container = open_container(file)
    with suppress(av.FFmpegError, AudioError):
        if (origin := next(_frames(container)).time) is not None:
            container.seek(math.floor((origin + start - RUN_IN) * av.time_base))
            frames = _frames(container)
            if (landing := next(frames)).time is not None and landing.time - origin <= start:
                return landing.time - origin, chain([landing], frames)
    return None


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
