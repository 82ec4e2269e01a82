"""WAV and AIFF, which keep an ID3v2 tag in one of their chunks. WAV has an older list of tags too, INFO."""

import re
from collections.abc import Iterator
from typing import Literal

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
from collannot_torch.library.writing.formats.id3 import Id3v2, leading_blocks, trailing_blocks

Order = Literal["little", "big"]
_NAME = re.compile(rb"\w[ -~]{3}|\(c\) ")  # The last is AIFF's copyright.


def _chunks(content: Content | bytes, at: int, end: int, order: Order) -> Iterator[tuple[bytes, int, int, int]]:
    """Each whole chunk's name, and where it starts, where its data ends and where its padding ends."""
    while _NAME.match(header := content[at : at + 8]):
        size = int.from_bytes(header[4:], order)
        if (stop := at + 8 + size) > end:
            return
        # A chunk of odd size is followed by one byte of padding, which some programs leave out.
        padded = stop + (size % 2 and stop < end and not _NAME.match(content[stop : stop + 4]))
        yield header[:4], at, stop, padded
        at = padded


def _chunk(name: bytes, data: bytes, order: Order) -> bytes:
    return name + len(data).to_bytes(4, order) + data + bytes(len(data) % 2)


class Info(Block):
    kind = "INFO"
    holds_lists = False

    def __init__(self, start: int, data: bytes) -> None:
        super().__init__(start, start + len(data))
        self._rest = data[4:]
        for name, at, stop, padded in _chunks(data, 4, len(data), "little"):
            self.entries.append(
                Entry(name.decode(), [decoded(data[at + 8 : stop].partition(b"\0")[0])], data[at:padded])
            )
            self._rest = data[padded:]

    def encode(self, name: str, values: list[str]) -> list[Entry]:
        return [Entry(name, [value], _chunk(name.encode(), encoded(value) + b"\0", "little")) for value in values]

    def render(self) -> bytes:
        return b"INFO" + super().render() + self._rest


class Chunked(Container):
    def __init__(self, content: Content) -> None:
        leading, self._start = leading_blocks(content)
        header = content[self._start : self._start + 8]
        if header[:4] not in (b"RIFF", b"FORM"):
            raise AudioError(f"tags cannot be written to {decoded(header[:4])} files")
        self._order: Order = "little" if header[:4] == b"RIFF" else "big"
        self._chunks: dict[Block, tuple[bytes, int, int]] = {}
        self._end, names = self._start + 12, set()
        for name, at, stop, self._end in _chunks(content, self._start + 12, content.size, self._order):  # noqa: B020
            names.add(name)
            if name in (b"id3 ", b"ID3 "):
                self._chunks[Id3v2(at + 8, content[at + 8 : stop])] = name, at, self._end
            elif name == b"LIST" and content[at + 8 : at + 12] == b"INFO":
                self._chunks[Info(at + 8, content[at + 8 : stop])] = name, at, self._end
        trailing = trailing_blocks(content, self._end)
        declared = min([self._start + 8 + int.from_bytes(header[4:], self._order), *(tag.start for tag in trailing)])
        if not names & {b"data", b"SSND"} or any(content[self._end : min(declared, self._end + (1 << 20))]):
            raise malformed("one of its chunks is cut short or has the wrong size")
        if not any(isinstance(block, Id3v2) for block in self._chunks):
            self._chunks[Id3v2(self._end)] = b"id3 " if self._order == "little" else b"ID3 ", self._end, self._end
        self.blocks = [*sorted(self._chunks, key=lambda block: isinstance(block, Info)), *leading, *trailing]

    def splices(self) -> list[Splice]:
        inner, outer = [], [block.splice() for block in self.blocks if block.changed and block not in self._chunks]
        for block, (name, start, end) in self._chunks.items():
            if block.changed:
                data, missing_padding = block.render(), bytes((start - self._start) % 2 if start == end else 0)
                inner.append(Splice(start, end, data and missing_padding + _chunk(name, data, self._order)))
        size = self._end - self._start - 8 + sum(splice.growth for splice in inner)
        if size >> 32:
            raise AudioError("the file would outgrow the 4 GB that its format allows")
        return [Splice(self._start + 4, self._start + 8, size.to_bytes(4, self._order)), *inner, *outer]
