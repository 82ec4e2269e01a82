"""What makes two files one song: the same audio packets, whatever their names, tags and cover art."""

import hashlib
from collections.abc import Generator, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import av

from collannot_torch.audio.container import audio_stream, open_container, packets, read_links, without_tags
from collannot_torch.audio.decoding import check_length
from collannot_torch.audio.files import open_audio
from collannot_torch.errors import AudioError

IDENTITY_BYTES = 16

PIECES_BETWEEN_SIGNS = 1024


def identify(path: str | Path) -> bytes:
    """A hash of the codec, the rate, the number of channels and every audio packet. Nothing is decoded."""
    hashing = hash_audio(path)
    while True:
        try:
            next(hashing)
        except StopIteration as end:
            return end.value


def hash_audio(path: str | Path) -> Generator[None, None, bytes]:
    """`identify` for a watched process: it yields now and then, to show that a long file has not made it hang."""
    digest = hashlib.sha256()
    with open_audio(path) as file:
        for number, piece in enumerate(read_links(without_tags(file), _pieces), 1):
            digest.update(piece)
            if not number % PIECES_BETWEEN_SIGNS:
                yield
    return digest.digest()[:IDENTITY_BYTES]


def _pieces(file: BinaryIO) -> Iterator[Any]:
    """The bytes to hash. Where one packet ends and the next begins does not count, since in a WAV that is arbitrary."""
    with open_container(file) as container:
        check_length((container.duration or 0) / av.time_base)
        codec = audio_stream(container).codec_context
        yield f"{codec.codec.canonical_name} {codec.sample_rate} {codec.layout.nb_channels}\n".encode()
        audio = packets(container)
        if (first := next((packet for packet in audio if packet.size), None)) is None:
            raise AudioError("holds no audio that can be decoded")
        if container.format.name == "flac" and first.pos is not None:
            # The packets are the rest of the file. Finding their bounds would take four times as long as hashing them.
            file.seek(first.pos)
            yield from iter(partial(file.read, 1 << 16), b"")
        else:
            yield from chain([first], audio)
