"""Decoding, downmixing and resampling, about a second at a time."""

import os
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from collannot_torch.audio.files import open_audio
from collannot_torch.audio.ogg import links
from collannot_torch.errors import AudioError
from collannot_torch.features.settings import SAMPLE_RATE

LONGEST_HOURS = 24

CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,iff,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,"
    "ogg,rm,shn,tak,truehd,tta,w64,wav,wv"
)
"""Formats that hold their own audio. FFmpeg would also follow playlists, to other files and to the network."""

OPTIONS = {
    "format_whitelist": CONTAINERS,
    "protocol_whitelist": "none",
    "max_probe_packets": "2",  # Looking through more of a WAV file for DTS costs as much as reading a minute of it.
    "max_pixels": "1",  # Cover art is not unpacked.
}

DEMUX_ATTEMPTS = 100

LONGEST_HEADERS = 1 << 16
"""Bytes. A last link that is no longer and gives no audio was cut off in its headers."""

CANCELLED = 0.1
"""If the mean keeps less of a channel's energy (a correlation below -0.8), one is wired the wrong way round."""

LOUDEST = 2.0**32
"""Some programs write float files on the scale of integers. A sample beyond that is damage."""


def decode(path: str | Path) -> Iterator[np.ndarray]:
    """The file's audio as consecutive blocks of mono float32 at `SAMPLE_RATE`."""
    with open_audio(path) as file:
        samples = 0
        try:
            for block in _resample(_gather(_frames_of_links(file))):
                samples += len(block)
                _check_length(samples / SAMPLE_RATE)
                yield block
        except av.FFmpegError as error:
            raise AudioError(f"the audio cannot be decoded: {error.strerror}") from error


def open_container(file: BinaryIO) -> InputContainer:
    """FFmpeg's view of an open file, from which it can reach nothing else."""
    try:
        return av.open(file, "r", options=OPTIONS)
    except av.FFmpegError as error:
        raise AudioError("not audio in a known format, or its header is damaged") from error


def _check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise AudioError(f"longer than the limit of {LONGEST_HOURS} hours")


def _frames_of_links(file: BinaryIO) -> Iterator[av.AudioFrame]:
    chain = links(file)
    for number, link in enumerate(chain, 1):
        try:
            with open_container(link) as container:
                _check_length((container.duration or 0) / av.time_base)
                yield from _frames(container)
        except AudioError as error:
            if len(chain) == 1:
                raise
            if number < len(chain) or link.seek(0, os.SEEK_END) > LONGEST_HEADERS:
                raise AudioError(f"part {number} of this chained Ogg file: {error}") from error


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Like a player, skip damaged packets and stop where the file is cut off, unless little else is left."""
    if not container.streams.audio:
        raise AudioError("holds no audio")
    stream = container.streams.audio[0]
    if stream.codec_context is None:
        raise AudioError("its codec is unknown or copy-protected")
    stream.codec_context.thread_count = 1
    good = bad = 0
    for packet in _packets(container, stream):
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


def _packets(container: InputContainer, stream: av.AudioStream) -> Iterator[av.Packet]:
    """A demuxer gives up on a long damaged stretch, and searches further when it is asked again."""
    for _ in range(DEMUX_ATTEMPTS):
        try:
            yield from container.demux(stream)
        except av.InvalidDataError:
            continue
        except av.FFmpegError:
            pass
        return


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


def _resample(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    downmix = _Downmix()
    for rate, stretch in groupby(frames, key=lambda frame: frame.sample_rate):
        resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        for frame in stretch:
            mono = av.AudioFrame.from_ndarray(downmix(frame)[None], "flt", "mono")
            mono.sample_rate = rate
            yield from (block.to_ndarray()[0] for block in resampler.resample(mono))
        yield from (block.to_ndarray()[0] for block in resampler.resample(None))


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
