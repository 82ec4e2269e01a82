"""A song's sound and its cover, in forms that every browser takes. No file is ever sent as it is."""

import io
import math
import re
import struct
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from PIL import Image

from collannot_torch.audio.container import open_container
from collannot_torch.audio.decoding import decode
from collannot_torch.audio.files import Stretch, open_audio
from collannot_torch.errors import AudioError

RATE = 48_000
FRAME_BYTES = 4
"""Two channels of 16 bits."""

HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
LONGEST_WAV = 2**32 - 1

COVER_PIXELS = 256
COVER_NAMES = re.compile(r"(cover|folder|front)\.(jpe?g|png)", re.IGNORECASE)
COVER_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP")


class Wave:
    """A song as a WAV file that is never written: any of its bytes are decoded when they are asked for.

    Since a byte's place gives its time, a browser can seek in it, whatever the song's own format.
    """

    def __init__(self, stretch: Stretch, duration: float) -> None:
        self._stretch = stretch
        self._rate = min(RATE, (LONGEST_WAV - HEADER.size) // (FRAME_BYTES * math.ceil(max(duration, 1))))
        self.size = HEADER.size + FRAME_BYTES * round(duration * self._rate)

    def read(self, first: int, end: int) -> Generator[bytes, None, None]:
        """Yield the bytes from `first` up to `end`. A song that cannot be decoded fails before it yields any."""
        frame = max(0, first - HEADER.size) // FRAME_BYTES
        position = HEADER.size + FRAME_BYTES * frame if frame else 0
        with closing(self._pieces(frame)) as pieces:
            while position < end:
                piece = next(pieces)
                if wanted := piece[max(0, first - position) : end - position]:
                    yield wanted
                position += len(piece)

    def _pieces(self, frame: int) -> Generator[bytes, None, None]:
        """Yield the file from a frame on, or from its header for frame 0, and then silence for ever."""
        path, start, end = self._stretch
        header = b"" if frame else self._header()
        try:
            for block in decode(Stretch(path, start + frame / self._rate, end), self._rate, stereo=True):
                yield header + np.rint(np.nan_to_num(block).clip(-1, 1) * (2**15 - 1)).astype("<i2").tobytes()
                header = b""
        except AudioError:
            if header:
                raise
        while True:  # The length is promised, and a damaged end or a rounded duration may leave some of it to fill.
            yield bytes(FRAME_BYTES * self._rate)

    def _header(self) -> bytes:
        form = 16, 1, 2, self._rate, FRAME_BYTES * self._rate, FRAME_BYTES, 16
        return HEADER.pack(b"RIFF", self.size - 8, b"WAVE", b"fmt ", *form, b"data", self.size - HEADER.size)


def cover(path: str) -> bytes | None:
    """Return a small JPEG of the picture in a song's file, or else of the cover that lies beside it."""
    with suppress(AudioError, OSError, av.FFmpegError):
        for picture in _pictures(Path(path)):
            with (
                suppress(OSError, ValueError, Image.DecompressionBombError),
                Image.open(picture, formats=COVER_FORMATS) as image,
            ):
                image.thumbnail((COVER_PIXELS, COVER_PIXELS))
                image.convert("RGB").save(small := io.BytesIO(), "JPEG", quality=85)
                return small.getvalue()
    return None


def _pictures(path: Path) -> Iterator[Path | io.BytesIO]:
    with open_audio(path) as file, open_container(file) as container:
        attached = [stream for stream in container.streams if stream.disposition & av.stream.Disposition.attached_pic]
        if attached:
            front = max(attached, key=lambda stream: stream.metadata.get("comment") == "Cover (front)")
            yield io.BytesIO(bytes(next(container.demux(front))))
    beside = _covers_in(path.parent, path.parent.stat().st_mtime_ns)
    yield from (picture for picture in beside if picture.is_file() and not picture.is_symlink())


@lru_cache(256)
def _covers_in(folder: Path, modified_ns: int) -> list[Path]:
    """A folder may hold a whole library, so it is listed again only when it has changed."""
    return sorted(path for path in folder.iterdir() if COVER_NAMES.fullmatch(path.name))
