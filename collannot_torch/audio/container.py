"""The audio packets of a file, as FFmpeg finds them. Nothing here decodes."""

import io
import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from collannot_torch.errors import AudioError

CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,iff,loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,"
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

FIRST_PAGE = re.compile(rb"OggS\0\x02\0{8}....\0{4}", re.DOTALL)
"""The header of a stream's first page up to its checksum: any serial number, page number 0 (RFC 3533, section 6)."""

MATCH_SIZE = 22
HEADER_SIZE = 27
CHUNK = 1 << 20


def open_container(file: BinaryIO) -> InputContainer:
    """FFmpeg's view of an open file, from which it can reach nothing else."""
    try:
        container = av.open(file, "r", options=OPTIONS)
    except av.FFmpegError as error:
        raise AudioError("not audio in a known format, or its header is damaged") from error
    for stream in container.streams.audio:
        if stream.codec_context:
            stream.codec_context.thread_count = 1
    return container


def audio_stream(container: InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise AudioError("holds no audio")
    if container.streams.audio[0].codec_context is None:
        raise AudioError("its codec is unknown or copy-protected")
    return container.streams.audio[0]


def packets(container: InputContainer) -> Iterator[av.Packet]:
    """A demuxer gives up on a long damaged stretch, and searches further when it is asked again."""
    stream = audio_stream(container)
    for _ in range(DEMUX_ATTEMPTS):
        try:
            yield from container.demux(stream)
        except av.InvalidDataError:
            continue
        except av.FFmpegError:
            pass
        return


def read_links[Item](file: BinaryIO, read: Callable[[BinaryIO], Iterator[Item]]) -> Iterator[Item]:
    """What `read` gives for each of the file's `links` in turn."""
    chain = links(file)
    for number, link in enumerate(chain, 1):
        try:
            yield from read(link)
        except AudioError as error:
            if len(chain) == 1:
                raise
            if number < len(chain) or link.seek(0, os.SEEK_END) > LONGEST_HEADERS:
                raise AudioError(f"part {number} of this chained Ogg file: {error}") from error


def links(file: BinaryIO) -> list[BinaryIO]:
    """Each link of a chained Ogg file, such as a radio recording, as a file of its own. Any other file is one link.

    FFmpeg itself stops at a link whose format differs.
    """
    starts, headers_end = [], None
    if _read_at(file, 0, 4) == b"OggS":
        for page in _first_pages(file):
            if page != headers_end:  # Streams that play together, such as sound and video, start on adjacent pages.
                starts.append(page)
            headers_end = _page_end(file, page)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if len(starts) < 2:
        return [file]
    return [_span(file, start, end) for start, end in pairwise([*starts, size])]


def _first_pages(file: BinaryIO) -> Iterator[int]:
    for offset in range(0, file.seek(0, os.SEEK_END), CHUNK):
        file.seek(offset)
        yield from (offset + match.start() for match in FIRST_PAGE.finditer(file.read(CHUNK + MATCH_SIZE - 1)))


def _page_end(file: BinaryIO, page: int) -> int:
    """A header ends with the number of the page's segments, and their sizes follow it."""
    file.seek(page + HEADER_SIZE - 1)
    sizes = file.read(int.from_bytes(file.read(1)))
    return page + HEADER_SIZE + len(sizes) + sum(sizes)


def without_tags(file: BinaryIO) -> BinaryIO:
    """The file less the tag blocks that programs put before and after any format.

    FFmpeg would hand on some of those at the end as part of the last packet.
    """
    start, end = 0, file.seek(0, os.SEEK_END)
    while (header := _read_at(file, start, 10)).startswith(b"ID3") and len(header) == 10:
        start += _id3v2_size(header)
    while 0 < (size := _last_tag_size(_read_at(file, max(start, end - 512), min(512, end - start)))) < end - start:
        end -= size
    return _span(file, min(start, end), end)


def _last_tag_size(tail: bytes) -> int:
    """The size of the tag block that ends where `tail` does, or 0."""
    if tail[-32:].startswith(b"APETAGEX"):
        has_header = tail[-9] >> 7
        return int.from_bytes(tail[-20:-16], "little") + 32 * has_header
    if tail[-10:].startswith(b"3DI\4"):
        return _id3v2_size(tail[-10:])
    if lyrics := re.fullmatch(rb"(\d{6})LYRICS200", tail[-15:]):
        return int(lyrics[1]) + 15
    if tail[-128:].startswith(b"TAG"):
        return 128 + 227 * tail[-355:].startswith(b"TAG+")
    return 0


def _id3v2_size(header: bytes) -> int:
    """From the tag's header or footer, which hold the size of the rest in four bytes of seven bits."""
    has_footer = header[3] >= 4 and header[5] >> 4 & 1
    return 10 + 10 * has_footer + sum((byte & 127) << 7 * place for place, byte in enumerate(header[:5:-1]))


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(max(size, 0))


def _span(file: BinaryIO, start: int, end: int) -> BinaryIO:
    return cast(BinaryIO, _Span(file, start, end))


class _Span(io.RawIOBase):
    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._start, self._size, self._place = file, start, end - start, 0
        self.name = file.name  # FFmpeg tells the format of a very short file by its ending.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._place, 0)
        self._file.seek(self._start + self._place)
        data = self._file.read(left if size < 0 else min(size, left))
        self._place += len(data)
        return data
