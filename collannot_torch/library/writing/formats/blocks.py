"""What all formats share: a file holds blocks of tags, and a block holds named entries."""

import os
from typing import BinaryIO, NamedTuple

from collannot_torch.errors import AudioError

_SPELLINGS = """
TITLE TIT2 TT2 INAM ©NAM, ARTIST TPE1 TP1 IART ©ART, ALBUM TALB TAL IPRD ©ALB, ALBUMARTIST TPE2 TP2 AART ALBUM_ARTIST,
DATE TDRC TYER TYE YEAR ICRD ©DAY, TRACKNUMBER TRCK TRK TRACK IPRT ITRK, DISCNUMBER TPOS TPA DISC,
GENRE TCON TCO IGNR ©GEN GNRE, MOOD TMOO, BPM TBPM TBP IBPM TMPO, INITIALKEY TKEY TKE,
COMMENT COMM COM ICMT, LYRICS USLT ULT, COMPOSER TCOM TCM IMUS, LYRICIST TEXT TXT IWRI, CONDUCTOR TPE3 TP3,
REMIXER TPE4 TP4 IEDT MIXARTIST, COPYRIGHT TCOP TCR ICOP, LABEL TPUB TPB IPUB, LANGUAGE TLAN TLA ILNG,
MEDIA TMED TMT IMED, ISRC TSRC TRC, ENCODEDBY TENC TEN ITCH, ENCODING TSSE TSS ISFT, ENCODINGTIME TDEN IDIT,
SUBTITLE TIT3 TT3, DISCSUBTITLE TSST PRT1, COMPILATION TCMP TCP, ORIGINALDATE TDOR TORY, ARTISTSORT TSOP,
ALBUMSORT TSOA, TITLESORT TSOT, ALBUMARTISTSORT TSO2, ARRANGER TXXX:ARRANGER IENG,
PERFORMER TXXX:PERFORMER ISTR, RELEASECOUNTRY TXXX:RELEASECOUNTRY ICNT, ARTISTWEBPAGE TXXX:ARTISTWEBPAGE IBSU
"""
"""Each group has a name as Vorbis comments spell it, then as ID3v2.4 does, then its other spellings."""
_NAMES = [group.split() for group in _SPELLINGS.split(",")]
_COMMON = {name: row[0] for row in _NAMES for name in row} | {"ALBUM ARTIST": "ALBUMARTIST"}
ID3_FRAMES = {row[0]: row[1] for row in _NAMES}


def common_name(name: str) -> str:
    """An entry's name as a Vorbis comment would have it, whatever its format."""
    prefix, _, rest = name.upper().partition(":")
    if prefix == "----":
        return rest.partition(":")[2]
    return rest if prefix in ("TXXX", "TXX") else _COMMON.get(name.upper(), name.upper())


def decoded(data: bytes, encoding: str = "utf-8") -> str:
    """Text in which the bytes that do not fit the encoding survive, as lone surrogates."""
    return data.decode(encoding, "surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def malformed(cause: str) -> AudioError:
    return AudioError(f"the file is malformed: {cause}")


class Content:
    """An open file that is sliced like `bytes`, and read only where it is."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.status = file, os.fstat(file.fileno())
        self.size = self.status.st_size

    def __getitem__(self, span: slice) -> bytes:
        start, end = max(span.start, 0), min(span.stop, self.size)
        self.file.seek(start)
        return self.file.read(max(end - start, 0))


class Splice(NamedTuple):
    """A stretch of a file's bytes, and what takes its place."""

    start: int
    end: int
    data: bytes

    @property
    def growth(self) -> int:
        return len(self.data) - (self.end - self.start)


class Entry(NamedTuple):
    name: str
    values: list[str]
    """The entry's texts. A picture or other binary entry has none."""
    raw: bytes


class Block:
    """One tag, which lies from `start` to `end` in its file. One that is yet to be added has no length."""

    kind: str
    holds_lists = True
    """Whether players show each of several values. Where they do not, values are joined into one."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.entries: list[Entry] = []
        self.changed = False

    def get(self, name: str) -> list[str]:
        return [value for entry in self.entries if entry.name.upper() == name.upper() for value in entry.values]

    def set(self, name: str, values: list[str]) -> None:
        """New entries go first, because readers give up at the first entry that they find malformed."""
        if values != self.get(name):
            others = [entry for entry in self.entries if entry.name.upper() != name.upper()]
            self.entries = self.encode(name, values) + others if values else others
            self.changed = True

    def name_for(self, common: str) -> str:
        """This kind of block's usual name for the entry that has a given name in Vorbis comments."""
        return common

    def adapted(self, name: str, values: list[str]) -> list[str]:
        """New values, as this block should hold them under a name."""
        return values if self.holds_lists or not values else ["; ".join(values)]

    def encode(self, name: str, values: list[str]) -> list[Entry]:
        raise NotImplementedError

    def render(self) -> bytes:
        return b"".join(entry.raw for entry in self.entries)

    def splice(self) -> Splice:
        return Splice(self.start, self.end, self.render())


class Container:
    """The blocks of one kind of file. Players prefer the first, so that is where new entries go."""

    blocks: list[Block]

    def splices(self) -> list[Splice]:
        """The changes to the file that store the changed blocks, with all sizes and offsets that depend on them."""
        return [block.splice() for block in self.blocks if block.changed]
