"""ID3v2.2 to 2.4, ID3v1 and APEv2: the tags of MP3 files, which programs also put around other kinds."""

import re
import zlib
from contextlib import suppress

from collannot_torch.errors import AudioError
from collannot_torch.library.writing.formats.blocks import (
    ID3_FRAMES,
    Block,
    Container,
    Content,
    Entry,
    decoded,
    encoded,
    malformed,
)

GENRES = re.split(
    r",\s+",
    """Blues, Classic Rock, Country, Dance, Disco, Funk, Grunge, Hip-Hop, Jazz, Metal, New Age, Oldies, Other, Pop, R&B,
    Rap, Reggae, Rock, Techno, Industrial, Alternative, Ska, Death Metal, Pranks, Soundtrack, Euro-Techno, Ambient,
    Trip-Hop, Vocal, Jazz+Funk, Fusion, Trance, Classical, Instrumental, Acid, House, Game, Sound Clip, Gospel, Noise,
    Alternative Rock, Bass, Soul, Punk, Space, Meditative, Instrumental Pop, Instrumental Rock, Ethnic, Gothic,
    Darkwave, Techno-Industrial, Electronic, Pop-Folk, Eurodance, Dream, Southern Rock, Comedy, Cult, Gangsta, Top 40,
    Christian Rap, Pop/Funk, Jungle, Native American, Cabaret, New Wave, Psychedelic, Rave, Showtunes, Trailer, Lo-Fi,
    Tribal, Acid Punk, Acid Jazz, Polka, Retro, Musical, Rock & Roll, Hard Rock, Folk, Folk-Rock, National Folk, Swing,
    Fast Fusion, Bebop, Latin, Revival, Celtic, Bluegrass, Avantgarde, Gothic Rock, Progressive Rock, Psychedelic Rock,
    Symphonic Rock, Slow Rock, Big Band, Chorus, Easy Listening, Acoustic, Humour, Speech, Chanson, Opera,
    Chamber Music, Sonata, Symphony, Booty Bass, Primus, Porn Groove, Satire, Slow Jam, Club, Tango, Samba, Folklore,
    Ballad, Power Ballad, Rhythmic Soul, Freestyle, Duet, Punk Rock, Drum Solo, A Cappella, Euro-House, Dance Hall,
    Goa, Drum & Bass, Club-House, Hardcore, Terror, Indie, Britpop, Worldbeat, Polsk Punk, Beat, Christian Gangsta Rap,
    Heavy Metal, Black Metal, Crossover, Contemporary Christian, Christian Rock, Merengue, Salsa, Thrash Metal, Anime,
    JPop, Synthpop, Abstract, Art Rock, Baroque, Bhangra, Big Beat, Breakbeat, Chillout, Downtempo, Dub, EBM, Eclectic,
    Electro, Electroclash, Emo, Experimental, Garage, Global, IDM, Illbient, Industro-Goth, Jam Band, Krautrock,
    Leftfield, Lounge, Math Rock, New Romantic, Nu-Breakz, Post-Punk, Post-Rock, Psytrance, Shoegaze, Space Rock,
    Trop Rock, World Music, Neoclassical, Audiobook, Audio Theatre, Neue Deutsche Welle, Podcast, Indie Rock, G-Funk,
    Dubstep, Garage Rock, Psybient""",
)
"""The genres that ID3v1, ID3v2 and MP4 may give by number."""

_HEADER = re.compile(rb"ID3[\2-\4][^\xff].[\0-\x7f]{4}", re.DOTALL)
_UNSYNCHRONISED, _EXTENDED, _FOOTER = 0x80, 0x40, 0x10
_FRAMES_OF_2_2 = {"TCON": "TCO", "TBPM": "TBP", "TKEY": "TKE", "TIT2": "TT2", "TPE1": "TP1", "TALB": "TAL"}
_FRAMES_OF_2_2 |= {"TDRC": "TYE", "TRCK": "TRK", "COMM": "COM"}
_WITH_LANGUAGE = ("COMM", "COM", "USLT", "ULT")
_DESCRIBED = (*_WITH_LANGUAGE, "TXXX", "TXX")
_LONGEST_UNPACKED = 1 << 20


def genre_names(text: str) -> list[str]:
    """The genres that an ID3v2 value such as `17`, `(17)` or `(17)(4)Britpop` stands for."""
    if match := re.fullmatch(r"((?:\([0-9]{1,3}\))+|(?:[01]?[0-9]{1,2}|255)$)(.*)", text):
        numbers = map(int, re.findall("[0-9]+", match[1]))
        return [*(GENRES[number] for number in numbers if number < len(GENRES)), match[2]]
    return [text]


class Id3v2(Block):
    """Keeps its version. Frames that are not asked to change keep their bytes, whether or not they can be parsed."""

    kind = "ID3v2"

    def __init__(self, start: int, data: bytes = b"", *, appended: bool = False) -> None:
        super().__init__(start, start + len(data))
        data = data or b"ID3\4\0\0\0\0\0\0"
        if not _HEADER.match(data) or _size(data) > len(data):
            raise malformed("its ID3v2 tag is cut short or of an unknown version")
        self._version, self._flags, self._after = data[3], data[5], data[_size(data) :]
        self.holds_lists = self._version == 4
        if not appended:  # Only a tag at the end needs a footer, and with one TagLib misses a short last frame.
            self._flags &= ~_FOOTER
        body = data[10 : 10 + _from_seven_bits(data[6:10])]
        if self._flags & _UNSYNCHRONISED and self._version < 4:
            body, self._flags = body.replace(b"\xff\0", b"\xff"), self._flags & ~_UNSYNCHRONISED
        if self._flags & _EXTENDED:  # An extended header holds a checksum and sizes, which any change outdates.
            if self._version == 2:
                raise malformed("its ID3v2.2 tag is compressed in an undefined way")
            if not body[:1].isalpha():
                body = body[_from_seven_bits(body[:4]) if self._version == 4 else 4 + int.from_bytes(body[:4]) :]
            self._flags &= ~_EXTENDED
        self._length = len(body)
        # Old versions of iTunes wrote ID3v2.4 with the plain frame sizes of ID3v2.3.
        readings = [
            (*self._frames(body, seven), seven) for seven in ((True, False) if self._version == 4 else (False,))
        ]
        self.entries, self._rest, self._seven_bits = min(readings, key=lambda reading: any(reading[1]))

    def name_for(self, common: str) -> str:
        frame = ID3_FRAMES.get(common, "")
        if self._version == 2:
            return _FRAMES_OF_2_2.get(frame, f"TXX:{common}")
        if self._version == 3:
            frame = {"TMOO": "", "TDRC": "TYER"}.get(frame, frame)
        return frame or f"TXXX:{common}"

    def encode(self, name: str, values: list[str]) -> list[Entry]:
        frame, _, description = name.partition(":")
        texts = [description] * (frame in _DESCRIBED) + values
        # Bytes of an unknown code page stay as they are, so that each player reads them as it did in the older tag.
        is_bytes = re.fullmatch("[\0-\x7f\udc80-\udcff]*", "".join(texts))
        if is_bytes or self._version == 4:
            encoding, text = b"\0" if is_bytes else b"\3", b"\0".join(map(encoded, texts))
        else:
            encoding, text = b"\1", b"\0\0".join(f"\ufeff{text}".encode("utf-16-le", "surrogatepass") for text in texts)
        body = encoding + b"XXX" * (frame in _WITH_LANGUAGE) + text
        size = _to_seven_bits(len(body)) if self._seven_bits else len(body).to_bytes(len(frame))
        return [Entry(name, values, frame.encode() + size + bytes(2 * (self._version > 2)) + body)]

    def render(self) -> bytes:
        frames, is_padding = super().render(), not any(self._rest)
        if not frames and is_padding:
            return self._after
        if re.search(rb"TCON|TBPM|TKEY|TMOO", self._rest):
            raise malformed("a damaged frame in its ID3v2 tag hides fields that would be written")
        body = frames.ljust(0 if self._flags & _FOOTER else self._length, b"\0") if is_padding else frames + self._rest
        header = bytes([self._version, 0, self._flags]) + _to_seven_bits(len(body))
        return b"ID3" + header + body + (b"3DI" + header) * _has_footer(self._version, self._flags) + self._after

    def _frames(self, body: bytes, seven_bits: bool) -> tuple[list[Entry], bytes]:
        """The frames, and what follows them: padding, or whatever cannot be parsed."""
        width, header = (3, 6) if self._version == 2 else (4, 10)
        entries, at = [], 0
        while re.fullmatch(rb"[A-Z][A-Z0-9]{2}[A-Z0-9 \0]?", name := body[at : at + width]):
            size = body[at + width : at + 2 * width]
            end = at + header + (_from_seven_bits(size) if seven_bits else int.from_bytes(size))
            if end > len(body):
                break
            entries.append(self._entry(name.rstrip(b" \0").decode(), body[at:end], header))
            at = end
        return entries, body[at:]

    def _entry(self, frame: str, raw: bytes, header: int) -> Entry:
        if not frame.startswith("T") and frame not in _DESCRIBED:
            return Entry(frame, [], raw)
        body = self._unpacked(raw[header:], raw[9]) if self._version > 2 else raw[header:]
        texts = _texts(body[:1] + body[4:] if frame in _WITH_LANGUAGE else body)
        if frame in _DESCRIBED and len(texts) > 1:
            return Entry(f"{frame}:{texts[0]}".rstrip(":"), texts[1:], raw)
        return Entry(frame, texts, raw)

    def _unpacked(self, body: bytes, flags: int) -> bytes:
        if self._version == 3:
            grouped, compressed, sized = flags & 0x20, flags & 0x80, flags & 0x80
        else:
            grouped, compressed, sized = flags & 0x40, flags & 0x08, flags & 0x01
            if flags & 0x02 or self._flags & _UNSYNCHRONISED:
                body = body.replace(b"\xff\0", b"\xff")
        body = body[bool(grouped) + 4 * bool(sized) :]
        with suppress(zlib.error):
            return zlib.decompressobj().decompress(body, _LONGEST_UNPACKED) if compressed else body
        return body


def _texts(body: bytes) -> list[str]:
    """The values of a text frame. The last may end in a terminator."""
    encoding, data = body[:1], body[1:]
    if encoding in (b"\1", b"\2"):
        order = "be" if encoding == b"\2" or data.startswith(b"\xfe\xff") else "le"
        text = data[: len(data) // 2 * 2].decode(f"utf-16-{order}", "replace").replace("\ufeff", "")
    else:
        text = decoded(data, "latin-1" if encoding == b"\0" else "utf-8")
    return text.removesuffix("\0").split("\0")


def _from_seven_bits(data: bytes) -> int:
    return sum(byte << 7 * place for place, byte in enumerate(reversed(data)))


def _to_seven_bits(number: int) -> bytes:
    if number >> 28:
        raise AudioError("its ID3v2 tag is too large to take more")
    return bytes(number >> shift & 0x7F for shift in (21, 14, 7, 0))


def _has_footer(version: int, flags: int) -> bool:
    return version == 4 and bool(flags & _FOOTER)


def _size(header: bytes) -> int:
    return 10 + _from_seven_bits(header[6:10]) + 10 * _has_footer(header[3], header[5])


class Id3v1(Block):
    """Only its genre can change, and only to one that has a number. It does not say what code page it is in."""

    kind = "ID3v1"

    def __init__(self, start: int, data: bytes) -> None:
        super().__init__(start, start + len(data))
        self._data = data
        spans = {"TITLE": (3, 33), "ARTIST": (33, 63), "ALBUM": (63, 93), "DATE": (93, 97), "COMMENT": (97, 127)}
        texts = {name: decoded(data[a:b].partition(b"\0")[0].strip(), "ascii") for name, (a, b) in spans.items()}
        texts["TRACKNUMBER"] = str(data[126]) if data[126] and not data[125] else ""
        texts["GENRE"] = GENRES[data[127]] if data[127] < len(GENRES) else ""
        self.entries = [Entry(name, [text], b"") for name, text in texts.items() if text]

    def adapted(self, name: str, values: list[str]) -> list[str]:
        return [value for value in values if value in GENRES][:1]

    def encode(self, name: str, values: list[str]) -> list[Entry]:
        return [Entry(name, values, b"")]

    def render(self) -> bytes:
        return self._data[:127] + bytes([*map(GENRES.index, self.get("GENRE")), 255][:1])


class Ape(Block):
    """Its items, which are followed by a footer and may be led by a header of the same shape."""

    kind = "APEv2"

    def __init__(self, content: Content, end: int) -> None:
        self._footer = content[end - 32 : end]
        first = end - int.from_bytes(self._footer[12:16], "little")
        self._header = content[first - 32 : first] if self._footer[23] & 0x80 else b""
        if not 0 <= first <= end - 32 or self._header[:8] not in (b"", b"APETAGEX"):
            raise malformed("its APEv2 tag has the wrong size")
        super().__init__(first - len(self._header), end)
        body, at = content[first : end - 32], 0
        while (key_end := body.find(b"\0", at + 8)) > at + 8:
            if (stop := key_end + 1 + int.from_bytes(body[at : at + 4], "little")) > len(body):
                raise malformed("an item of its APEv2 tag is cut short")
            values = [] if body[at + 4] & 0x02 else decoded(body[key_end + 1 : stop]).split("\0")
            self.entries.append(Entry(decoded(body[at + 8 : key_end]), values, body[at:stop]))
            at = stop
        self._rest = body[at:]

    def encode(self, name: str, values: list[str]) -> list[Entry]:
        text = encoded("\0".join(values))
        return [Entry(name, values, len(text).to_bytes(4, "little") + bytes(4) + encoded(name) + b"\0" + text)]

    def render(self) -> bytes:
        body = super().render() + self._rest
        sizes = (len(body) + 32).to_bytes(4, "little") + len(self.entries).to_bytes(4, "little")
        header, footer = (part and part[:12] + sizes + part[20:] for part in (self._header, self._footer))
        return header + body + footer


def leading_blocks(content: Content) -> tuple[list[Block], int]:
    """The ID3v2 tags that are stacked at the start of a file, and where they end."""
    blocks: list[Block] = []
    at = 0
    while _HEADER.match(header := content[at : at + 10]):
        blocks.append(Id3v2(at, content[at : at + _size(header)]))
        at = blocks[-1].end
    return blocks, at


def trailing_blocks(content: Content, floor: int) -> list[Block]:
    """The tags that are stacked at the end of a file, no earlier than `floor`, in the order that players prefer."""
    blocks: list[Block] = []
    end = content.size
    while end > floor:
        tail = content[max(end - 128, floor) : end]
        if tail[-32:].startswith(b"APETAGEX"):
            blocks.append(Ape(content, end))
        elif _HEADER.match(b"ID3" + tail[-7:]) and tail[-10:-7] == b"3DI":
            start = end - _size(tail[-10:])
            blocks.append(Id3v2(start, content[start:end], appended=True))
        elif len(tail) == 128 and tail.startswith(b"TAG"):
            blocks.append(Id3v1(end - 128, tail))
        elif re.fullmatch(rb"[0-9]{6}LYRICS200", tail[-15:]):
            end -= int(tail[-15:-9]) + 15
            continue
        else:
            break
        end = blocks[-1].start
    return sorted(blocks, key=lambda block: isinstance(block, Id3v1))


class Mpeg(Container):
    def __init__(self, content: Content) -> None:
        leading, start = leading_blocks(content)
        if not leading and content[0:1] != b"\xff" and _HEADER.search(content[0 : 1 << 16]):
            raise malformed("stray bytes come before its ID3v2 tag")
        self.blocks = [*(leading or [Id3v2(0)]), *trailing_blocks(content, start)]
