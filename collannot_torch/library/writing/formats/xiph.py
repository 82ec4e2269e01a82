"""Vorbis comments, in the metadata blocks of FLAC and in the pages of Ogg (RFC 9639, 3533 and 7845)."""

import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from collannot_torch.errors import AudioError
from collannot_torch.library.writing.formats.blocks import (
    Block,
    Container,
    Content,
    Entry,
    Splice,
    decoded,
    encoded,
    malformed,
)
from collannot_torch.library.writing.formats.id3 import leading_blocks, trailing_blocks

_COMMENTS, _LAST_BLOCK = 4, 0x80
_PREFIX_LENGTHS = {b"\1vorbis": 7, b"OpusHead": 8, b"\x7fFLAC": 4, b"Speex   ": 0}
"""By the start of a stream's first packet, how many bytes of its second come before the comments."""
_PAGE = struct.Struct("<4sBBqII4sB")
_CONTINUED, _LAST_PAGE = 1, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Comments(Block):
    kind = "Vorbis comment"

    def __init__(self, start: int, data: bytes = b"") -> None:
        super().__init__(start, start + len(data))
        data = data or bytes(8)
        self._vendor = _sized(data, 0)
        at = len(self._vendor) + 4
        for _ in range(int.from_bytes(data[at - 4 : at], "little")):
            raw = _sized(data, at)
            name, _, value = decoded(raw[4:]).partition("=")
            self.entries.append(Entry(name, [value], raw))
            at += len(raw)
        self._rest = data[at:]

    def encode(self, name: str, values: list[str]) -> list[Entry]:
        texts = [(value, encoded(f"{name}={value}")) for value in values]
        return [Entry(name, [value], len(text).to_bytes(4, "little") + text) for value, text in texts]

    def render(self) -> bytes:
        return self._vendor + len(self.entries).to_bytes(4, "little") + super().render() + self._rest


def _sized(data: bytes, at: int) -> bytes:
    if (end := at + 4 + int.from_bytes(data[at : at + 4], "little")) > len(data):
        raise malformed("its Vorbis comments are cut short")
    return data[at:end]


def _flac_length(data: bytes) -> bytes:
    if len(data) >> 24:
        raise AudioError("its Vorbis comments are too large to take more")
    return len(data).to_bytes(3)


class Flac(Container):
    def __init__(self, content: Content) -> None:
        leading, start = leading_blocks(content)
        if content[start : start + 4] != b"fLaC":
            raise malformed("it does not start as FLAC does")
        self._comments: list[Block] = []
        self._end, kind = start + 4, 0
        while not kind & _LAST_BLOCK:
            at, header = self._end, content[self._end : self._end + 4]
            self._end += 4 + int.from_bytes(header[1:])
            if self._end > content.size or not any(header):
                raise malformed("one of its FLAC metadata blocks has the wrong size")
            if (kind := header[0]) & ~_LAST_BLOCK == _COMMENTS:
                self._comments.append(Comments(at + 4, content[at + 4 : self._end]))
        self._no_longer_last = Splice(at, at + 1, bytes([kind & ~_LAST_BLOCK]))
        self._is_new = not self._comments
        self._comments = self._comments or [Comments(self._end)]
        self.blocks = [*self._comments, *leading, *trailing_blocks(content, self._end)]

    def splices(self) -> list[Splice]:
        splices = [block.splice() for block in self.blocks if block.changed and block not in self._comments]
        for block in (block for block in self._comments if block.changed):
            data = block.render()
            if self._is_new:
                header = bytes([_COMMENTS | _LAST_BLOCK]) + _flac_length(data)
                splices += [self._no_longer_last, Splice(block.start, block.end, header + data)]
            else:
                splices.append(Splice(block.start - 3, block.end, _flac_length(data) + data))
        return splices


class _Page(NamedTuple):
    start: int
    end: int
    flags: int
    granule: int
    serial: int
    number: int
    lacing: bytes
    """The sizes of the page's segments. One of under 255 bytes ends a packet."""
    body: bytes

    def render(self) -> bytes:
        header = b"OggS", 0, self.flags, self.granule, self.serial, self.number, bytes(4), len(self.lacing)
        page = _PAGE.pack(*header) + self.lacing + self.body
        # Ogg's checksum is zlib's with the bits in the other order, and without its two inversions.
        checksum = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
        return page[:22] + checksum.to_bytes(4).translate(_MIRRORED) + page[26:]


def _pages(content: Content, at: int) -> Iterator[_Page]:
    while (header := content[at : at + _PAGE.size]).startswith(b"OggS") and len(header) == _PAGE.size:
        _, _, flags, granule, serial, number, _, segments = _PAGE.unpack(header)
        body = at + _PAGE.size + segments
        lacing = content[body - segments : body]
        end = body + sum(lacing)
        yield _Page(at, end, flags, granule, serial, number, lacing, content[body:end])
        at = end


class Ogg(Container):
    """The comments are the second packet of the first audio stream."""

    def __init__(self, content: Content) -> None:
        self._content = content
        leading, start = leading_blocks(content)
        pages = _pages(content, start)
        first = next((page for page in pages if page.body.startswith(tuple(_PREFIX_LENGTHS))), None)
        if first is None:
            raise AudioError("tags cannot be written to this kind of Ogg file")
        self._pages: list[_Page] = []
        for page in (page for page in pages if page.serial == first.serial):
            self._pages.append(page)
            if page.lacing.strip(b"\xff"):
                break
        lacing, body = b"".join(page.lacing for page in self._pages), b"".join(page.body for page in self._pages)
        if (
            not lacing.strip(b"\xff")
            or len(first.lacing) > 1
            or any(a.end != b.start for a, b in pairwise(self._pages))
        ):
            raise malformed("its Ogg headers are cut short or out of place")
        segments = len(lacing) - len(lacing.lstrip(b"\xff")) + 1
        length = sum(lacing[:segments])
        prefix = next(size for magic, size in _PREFIX_LENGTHS.items() if first.body.startswith(magic))
        self._prefix, self._later_lacing, self._later_body = body[:prefix], lacing[segments:], body[length:]
        self._is_flac = first.body.startswith(b"\x7fFLAC")
        if self._is_flac and body[0] & ~_LAST_BLOCK != _COMMENTS:
            raise malformed("its Ogg headers are cut short or out of place")
        self.blocks = [Comments(0, body[prefix:length]), *leading]

    def splices(self) -> list[Splice]:
        leading = [block.splice() for block in self.blocks[1:] if block.changed]
        pages, old = self._paginated(self.blocks[0].render()), self._pages
        headers = Splice(old[0].start, old[-1].end, b"".join(page.render() for page in pages))
        return [*leading, headers, *self._renumbered(len(pages) - len(old))]

    def _paginated(self, comments: bytes) -> list[_Page]:
        """Fill as many pages as before if that can be done, so that the later ones keep their numbers."""
        packet = (self._prefix[:1] + _flac_length(comments) if self._is_flac else self._prefix) + comments
        lacing = b"\xff" * (len(packet) // 255) + bytes([len(packet) % 255]) + self._later_lacing
        body, first, last = packet + self._later_body, self._pages[0], self._pages[-1]
        count = max(-(-len(lacing) // 255), min(len(self._pages), len(lacing)))
        pages, at = [], 0
        for place, (start, end) in enumerate(pairwise(len(lacing) * step // count for step in range(count + 1))):
            part = lacing[start:end]
            flags = _CONTINUED if start and lacing[start - 1] == 255 else 0
            granule = 0 if part.strip(b"\xff") else -1
            if place == count - 1 and not granule:
                flags, granule = flags | last.flags & _LAST_PAGE, max(last.granule, 0)
            pages.append(
                _Page(0, 0, flags, granule, first.serial, first.number + place, part, body[at : at + sum(part)])
            )
            at += sum(part)
        return pages

    def _renumbered(self, shift: int) -> Iterator[Splice]:
        if not shift:
            return
        end = self._pages[-1].end
        for page in _pages(self._content, end):
            end = page.end
            if page.serial == self._pages[0].serial:
                yield Splice(
                    page.start + 18, page.start + 26, page._replace(number=page.number + shift).render()[18:26]
                )
                if page.flags & _LAST_PAGE:
                    return
        if end != self._content.size:
            raise malformed("one of its Ogg pages is damaged")
