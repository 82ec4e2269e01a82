"""The links of a chained Ogg file, such as a radio recording. FFmpeg stops at one whose format differs."""

import io
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO, cast

FIRST_PAGE = re.compile(rb"OggS\0\x02\0{8}....\0{4}", re.DOTALL)
"""The header of a stream's first page up to its checksum: any serial number, page number 0 (RFC 3533, section 6)."""

MATCH_SIZE = 22
HEADER_SIZE = 27
CHUNK = 1 << 20


def links(file: BinaryIO) -> list[BinaryIO]:
    """Each link as a file of its own, to be read one after another. Any other file is its only link."""
    starts, headers_end = [], None
    if file.read(4) == b"OggS":
        for page in _first_pages(file):
            if page != headers_end:  # Streams that play together, such as sound and video, start on adjacent pages.
                starts.append(page)
            headers_end = _page_end(file, page)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if len(starts) < 2:
        return [file]
    return [cast(BinaryIO, _Stretch(file, start, end)) for start, end in pairwise([*starts, size])]


def _first_pages(file: BinaryIO) -> Iterator[int]:
    for offset in range(0, file.seek(0, os.SEEK_END), CHUNK):
        file.seek(offset)
        yield from (offset + match.start() for match in FIRST_PAGE.finditer(file.read(CHUNK + MATCH_SIZE - 1)))


def _page_end(file: BinaryIO, page: int) -> int:
    """A header ends with the number of the page's segments, and their sizes follow it."""
    file.seek(page + HEADER_SIZE - 1)
    sizes = file.read(int.from_bytes(file.read(1)))
    return page + HEADER_SIZE + len(sizes) + sum(sizes)


class _Stretch(io.RawIOBase):
    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._start, self._size, self._place = file, start, end - start, 0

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
