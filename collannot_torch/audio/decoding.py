"""Decoding, downmixing and resampling, about a second at a time."""

from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from collannot_torch.audio.files import open_audio
from collannot_torch.errors import AudioError
from collannot_torch.features.settings import SAMPLE_RATE

LONGEST_HOURS = 24

CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,iff,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,"
    "ogg,rm,shn,tak,truehd,tta,w64,wav,wv"
)
"""Formats that hold their own audio. FFmpeg would also follow playlists, to other files and to the network."""

OUT_OF_PHASE = -0.8
"""Below this correlation, one of two channels is taken to be wired the wrong way round."""

LOUDEST = 2.0**32
"""Some programs write float files on the scale of integers. A sample beyond that is damage."""


def decode(path: str | Path) -> Iterator[np.ndarray]:
    """The file's audio as consecutive blocks of mono float32 at `SAMPLE_RATE`."""
    with open_audio(path) as file, _open_container(file) as container:
        _check_length((container.duration or 0) / av.time_base)
        samples = 0
        try:
            for block in _resample(_gather(_frames(container))):
                samples += len(block)
                _check_length(samples / SAMPLE_RATE)
                yield block
        except av.FFmpegError as error:
            raise AudioError(f"the audio cannot be decoded: {error.strerror}") from error


def _open_container(file: BufferedReader) -> InputContainer:
    try:
        return av.open(file, "r", container_options={"format_whitelist": CONTAINERS, "protocol_whitelist": "none"})
    except av.FFmpegError as error:
        raise AudioError("not audio in a known format, or its header is damaged") from error


def _check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise AudioError(f"longer than the limit of {LONGEST_HOURS} hours")


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Like a player, skip damaged packets and stop where the file is cut off, unless little else is left."""
    if not container.streams.audio:
        raise AudioError("holds no audio")
    stream = container.streams.audio[0]
    if stream.codec_context is None:
        raise AudioError("its codec is unknown or copy-protected")
    stream.codec_context.thread_count = 1
    good = bad = 0
    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
                good += 1
            except av.FFmpegError:
                bad += 1
    except av.FFmpegError:
        bad += 1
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
    """The mean of the channels. Two that have so far been opposites are subtracted, as their mean would be silent."""

    def __init__(self) -> None:
        self.product = 0.0
        self.energy = 0.0

    def __call__(self, frame: av.AudioFrame) -> np.ndarray:
        channels, full_scale = _channels(frame)
        weights = np.full(len(channels), 1 / (len(channels) * full_scale), np.float32)
        if len(channels) == 2:
            left, right = channels[:, ::7]
            self.product += float(left @ right)
            self.energy += float(left @ left + right @ right) / 2
            if self.product < OUT_OF_PHASE * self.energy:
                weights[1] *= -1
        return weights @ channels


def _channels(frame: av.AudioFrame) -> tuple[np.ndarray, float]:
    """Finite float32 `(channels, samples)`, and the value of full scale."""
    samples = frame.to_ndarray()
    if frame.format.is_packed:
        samples = samples.reshape(frame.samples, -1).T
    if samples.dtype.kind == "u":
        return samples.astype(np.float32) - 128, 128
    if samples.dtype.kind == "i":
        return samples.astype(np.float32), -np.iinfo(samples.dtype).min
    if not -LOUDEST <= samples.min() <= samples.max() <= LOUDEST:
        samples = np.where(np.abs(samples) <= LOUDEST, samples, 0)
    return samples.astype(np.float32, copy=False), 1
