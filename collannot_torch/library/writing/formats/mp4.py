"""The item list of MP4 files, as iTunes writes it, and the tables of offsets that move when it grows."""

import re
from collections.abc import Iterator
from contextlib import suppress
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
from collannot_torch.library.writing.formats.id3 import GENRES, leading_blocks, trailing_blocks

_PATH = (b"moov", b"udta", b"meta", b"ilst")
_PARENTS = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"moof", b"traf", b"mfra", b"meta")
_ITEMS = {"GENRE": "©gen", "BPM": "tmpo"}
_IMPLICIT, _TEXT, _UTF_16, _INTEGER = 0, 1, 2, 21


class _Box(NamedTuple):
    name: bytes
    start: int
    body: int
    end: int


def _boxes(content: Content | bytes, at: int, end: int) -> Iterator[_Box]:
    """The boxes from `at`, up to the first that is not whole."""
    while at + 8 <= end:
        header = content[at : at + 16]
        size, body = int.from_bytes(header[:4]), at + 8
        if size == 1:
            size, body = int.from_bytes(header[8:]), at + 16
        elif size == 0 and header[4:8] in (b"mdat", b"moov"):
            size = end - at
        if not body <= at + size <= end:
            return
        yield _Box(header[4:8], at, body, at + size)
        at += size


def _box(name: bytes, body: bytes) -> bytes:
    return (len(body) + 8).to_bytes(4) + name + body


class Items(Block):
    kind = "MP4"

    def __init__(self, start: int, data: bytes) -> None:
        super().__init__(start, start + len(data))
        self.entries = [_item(data, box) for box in _boxes(data, 0, len(data))]
        self._rest = data[len(super().render()) :]

    def name_for(self, common: str) -> str:
        return _ITEMS.get(common, f"----:com.apple.iTunes:{'initialkey' if common == 'INITIALKEY' else common}")

    def encode(self, name: str, values: list[str]) -> list[Entry]:
        atom, *names = name.split(":", 2)
        body = b"".join(_box(part, bytes(4) + encoded(text)) for part, text in zip((b"mean", b"name"), names))  # noqa: B905
        for value in values:
            if atom == "tmpo":
                kind, data = _INTEGER, min(int(value), 0xFFFF).to_bytes(2)
            elif atom == "gnre":
                kind, data = _IMPLICIT, ["", *GENRES].index(value).to_bytes(2)
            else:
                kind, data = _TEXT, encoded(value)
            body += _box(b"data", kind.to_bytes(4) + bytes(4) + data)
        return [Entry(name, values, _box(atom.encode("latin-1"), body))]

    def adapted(self, name: str, values: list[str]) -> list[str]:
        """A genre by number gives way to the one by name, since players that see both pick either."""
        return [] if name == "gnre" else values

    def render(self) -> bytes:
        return super().render() + self._rest


def _item(data: bytes, item: _Box) -> Entry:
    name, values = item.name.decode("latin-1"), []
    for part in _boxes(data, item.body, item.end):
        kind, value = int.from_bytes(data[part.body : part.body + 4]), data[part.body + 8 : part.end]
        if part.name != b"data":
            name += f":{decoded(data[part.body + 4 : part.end])}" * (item.name == b"----")
        elif kind == _TEXT or (kind == _IMPLICIT and item.name == b"----"):
            values.append(decoded(value))
        elif kind == _UTF_16:
            values.append(value.decode("utf-16-be", "replace"))
        elif item.name == b"gnre":
            with suppress(IndexError):
                values.append(["", *GENRES][int.from_bytes(value[:8])])
        elif item.name == b"tmpo" or kind == _INTEGER:
            values.append(str(int.from_bytes(value[:8])))
    return Entry(name, values, data[item.start : item.end])


class Mp4(Container):
    def __init__(self, content: Content) -> None:
        self._content = content
        if leading_blocks(content)[0]:
            raise malformed("an ID3v2 tag comes before its MP4 data")
        self._top = children = list(_boxes(content, 0, content.size))
        end = children[-1].end if children else 0
        if re.fullmatch(rb"moov|mdat|moof", content[end + 4 : end + 8]) or all(box.name != b"moov" for box in children):
            raise malformed("it is cut short")
        self._path: list[_Box] = []
        place = 0
        for name in _PATH:
            if not (box := next((box for box in children if box.name == name), None)):
                break
            self._path.append(box)
            children = self._children(box)
            place = children[-1].end if children else box.body + 4 * (name == b"meta")
            if any(child.name == b"keys" for child in children):
                raise AudioError("its tags are QuickTime's numbered keys, which cannot be added to")
        items = Items(place, b"")
        if len(self._path) == len(_PATH):
            items = Items(self._path[-1].body, content[self._path[-1].body : self._path[-1].end])
        self.blocks = [items, *trailing_blocks(content, end)]

    def splices(self) -> list[Splice]:
        items, *others = self.blocks
        data = items.render()
        for name in reversed(_PATH[len(self._path) :]):
            handler = bytes(4) + _box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9))
            data = _box(name, handler + data if name == b"meta" else data)
        splices = [grown := Splice(items.start, items.end, data)]
        for box in self._path:
            start = box.start + 8 if box.body - box.start > 8 else box.start
            width = 8 if start > box.start else 4
            splices.append(Splice(start, start + width, (box.end - box.start + grown.growth).to_bytes(width)))
        splices += [splice for box in self._top for splice in self._shifted(box, grown)]
        return splices + [block.splice() for block in others if block.changed]

    def _children(self, box: _Box) -> list[_Box]:
        """QuickTime's `meta` lacks the four bytes of version and flags that MP4's starts with."""
        has_version = box.name == b"meta" and self._content[box.body + 4 : box.body + 8] != b"hdlr"
        return list(_boxes(self._content, box.body + 4 * has_version, box.end))

    def _shifted(self, box: _Box, grown: Splice, depth: int = 0) -> Iterator[Splice]:
        """Move every offset from the start of the file that points behind the items (ISO/IEC 14496-12)."""
        if box.name in _PARENTS and depth < len(_PARENTS):
            for child in self._children(box):
                yield from self._shifted(child, grown, depth + 1)
        elif box.name in (b"saio", b"iloc", b"senc") or (box.name == b"sidx" and box.start < grown.start):
            raise AudioError(f"writing would leave the offsets in its `{box.name.decode()}` box stale")
        elif box.name in (b"stco", b"co64", b"tfhd", b"tfra"):
            old = self._content[box.body : box.end]
            new, (places, width) = bytearray(old), _offsets(box.name, old.ljust(16, b"\0"))
            if places and places[-1] + width > len(old):
                raise malformed(f"its `{box.name.decode()}` table is cut short")
            for at in places:
                if (offset := int.from_bytes(old[at : at + width])) >= grown.end:
                    if offset + grown.growth >> 8 * width:
                        raise AudioError("the file would outgrow the 4 GB that its tables allow")
                    new[at : at + width] = (offset + grown.growth).to_bytes(width)
            if new != old:
                yield Splice(box.body, box.end, bytes(new))


def _offsets(name: bytes, body: bytes) -> tuple[range, int]:
    """Where in a box's body its offsets are, and how many bytes each has."""
    if name == b"tfhd":
        return range(8, 8 + (body[3] & 1)), 8
    if name == b"tfra":
        width = 8 if body[0] else 4
        first, step = 16 + width, 2 * width + sum((body[11] >> shift & 3) + 1 for shift in (0, 2, 4))
        return range(first, first + step * int.from_bytes(body[12:16]), step), width
    width = 8 if name == b"co64" else 4
    return range(8, 8 + width * int.from_bytes(body[4:8]), width), width
