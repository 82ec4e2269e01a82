"""The same fields in each family of tags: ID3 (MP3, WAV, AIFF), Vorbis comments (FLAC, Ogg, Opus) and MP4 atoms."""

import io
import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from mutagen import MutagenError, id3
from mutagen.aiff import AIFF
from mutagen.flac import FLAC
from mutagen.mp3 import MP3
from mutagen.mp4 import MP4, MP4FreeForm
from mutagen.oggflac import OggFLAC
from mutagen.oggopus import OggOpus
from mutagen.oggvorbis import OggVorbis
from mutagen.wave import WAVE

from collannot_torch.errors import AudioError
from collannot_torch.library.container import open_container

_TEXT_FRAMES = ("T", "COMM", "USLT")
_BLANK = b"\0\1\xfe\xff"
"""All that an empty ID3 frame holds: its encoding, a byte-order mark and terminators."""


def read_tags(path: Path) -> "Tags":
    """The format is told from the content, since endings are often wrong."""
    with open_container(path) as container:
        formats = (container.format.name.split(",")[0], container.streams.audio[0].codec_context.codec.canonical_name)
    with _explained():
        match formats:
            case "mp3", _:
                return Mp3Tags(path)
            case "wav", _:
                return WaveTags(path)
            case "aiff", _:
                return Id3Tags(AIFF(path, translate=False, load_v1=False))
            case "mov", _:
                return Mp4Tags(MP4(path))
            case "flac", _:
                return VorbisTags(FLAC(path))
            case "ogg", "vorbis" | "opus" | "flac" as codec:
                return VorbisTags({"vorbis": OggVorbis, "opus": OggOpus, "flac": OggFLAC}[codec](path))
    raise AudioError("tags can be written only to MP3, FLAC, Ogg, Opus, M4A, WAV and AIFF")


class Tags(ABC):
    """A field's values are a list of text, which is empty if the field is absent."""

    def __init__(self, file: Any) -> None:
        if file.tags is None:
            file.add_tags()
        self._file, self._tags = file, file.tags

    def __getitem__(self, field: str) -> list[str]:
        return [value for value in self._get(field) if value]

    def older(self, field: str) -> list[str]:
        """The field's values in an older kind of tag that the file also has, and that is never written."""
        return []

    def save(self, fields: Mapping[str, list[str]], copy: Path) -> None:
        """Set some fields in a copy of the file."""
        with _explained(), copy.open("rb+") as file:
            for field, values in fields.items():
                self._set(field, values)
            self._save(file)

    @abstractmethod
    def _get(self, field: str) -> list[str]: ...

    @abstractmethod
    def _set(self, field: str, values: list[str]) -> None: ...

    def _save(self, file: IO[bytes]) -> None:
        self._file.save(file)


class VorbisTags(Tags):
    def _get(self, field: str) -> list[str]:
        return self._tags.get(self._key(field), [])

    def _set(self, field: str, values: list[str]) -> None:
        self._tags[self._key(field)] = values

    def _key(self, field: str) -> str:
        return "INITIALKEY" if field == "key" else field.upper()


class Mp4Tags(Tags):
    def _get(self, field: str) -> list[str]:
        values = self._tags.get(self._key(field), [])
        return [value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value) for value in values]

    def _set(self, field: str, values: list[str]) -> None:
        key = self._key(field)
        if not values:
            self._tags.pop(key, None)
        elif key.startswith("----"):
            self._tags[key] = [MP4FreeForm(value.encode(errors="surrogateescape")) for value in values]
        else:
            self._tags[key] = list(map(int, values)) if field == "bpm" else values

    def _key(self, field: str) -> str:
        free_form = f"----:com.apple.iTunes:{'initialkey' if field == 'key' else field.upper()}"
        return {"genre": "©gen", "bpm": "tmpo"}.get(field) or _as_spelt(free_form, self._tags)


class Id3Tags(Tags):
    """Frames are kept as they were read. Translating them between versions, as mutagen would, drops some."""

    def _get(self, field: str) -> list[str]:
        return list(self._tags.get(self._key(field), []))

    def _set(self, field: str, values: list[str]) -> None:
        key = self._key(field)
        frame, _, description = key.partition(":")
        self._tags.pop(key, None)
        if values:
            self._tags.add(id3.Frames[frame](encoding=id3.Encoding.UTF8, desc=description, text=values))

    def _key(self, field: str) -> str:
        custom = _as_spelt(f"TXXX:{field.upper()}", self._tags)
        if field == "mood" and ("TMOO" in self._tags or (self._version == 4 and custom not in self._tags)):
            return "TMOO"
        return {"genre": "TCON", "bpm": "TBPM", "key": "TKEY"}.get(field, custom)

    @property
    def _version(self) -> int:
        major, minor, *_ = self._tags.version
        if (major, minor) == (2, 2):
            raise AudioError("its tag is ID3v2.2, which cannot be written without changing the version")
        return minor if major == 2 else 4

    def _check_frames_kept(self, file: IO[bytes]) -> None:
        """mutagen drops a frame that it cannot parse, and one of two with the same key. FFmpeg sees only the texts."""
        unparsed = type(self._file)(file, known_frames={}, translate=False, load_v1=False).tags
        file.seek(0)
        frames = set(unparsed.unknown_frames if unparsed is not None else ())
        lost = Counter(frame[:4].decode() for frame in frames if frame[10:].strip(_BLANK))
        lost -= Counter(frame.FrameID for frame in self._tags.values())
        lost -= Counter(frame[:4].decode() for frame in self._tags.unknown_frames)
        if names := sorted(name for name in lost if not name.startswith(_TEXT_FRAMES)):
            raise AudioError(f"the file's tags are malformed, and writing would lose its frame {names[0]}")

    def _save(self, file: IO[bytes]) -> None:
        version = self._version
        self._check_frames_kept(file)
        if self._tags or self._tags.unknown_frames:
            self._tags.save(file, v2_version=version, v23_sep=None)
        else:
            self._tags.delete(file)


class Mp3Tags(Id3Tags):
    def __init__(self, path: Path) -> None:
        alone, merged = MP3(path, translate=False, load_v1=False), MP3(path, translate=False)
        self._v1_genre = list(merged.get("TCON", []))
        # A new ID3v2 tag hides ID3v1 from players, so it starts as a copy of it.
        super().__init__(merged if alone.tags is None else alone)

    def older(self, field: str) -> list[str]:
        return self._v1_genre if field == "genre" else []

    def _save(self, file: IO[bytes]) -> None:
        # mutagen either rewrites or removes an ID3v1 tag at the file's end, unless it finds none there.
        screen = bytes(256)
        file.seek(0, io.SEEK_END)
        file.write(screen)
        file.seek(0)
        super()._save(file)
        file.truncate(file.seek(-len(screen), io.SEEK_END))


class WaveTags(Id3Tags):
    def __init__(self, path: Path) -> None:
        super().__init__(WAVE(path, translate=False, load_v1=False))
        with open_container(path) as container:
            self._info_genre = container.metadata.get("genre", "")

    def older(self, field: str) -> list[str]:
        return [self._info_genre] if field == "genre" else []


def _as_spelt(key: str, tags: Mapping[str, Any]) -> str:
    """Programs differ in the letter case of custom fields."""
    return next((present for present in tags if present.casefold() == key.casefold()), key)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (MutagenError, ValueError, struct.error) as error:
        if isinstance(error.__context__, OSError) and error.__context__.errno:
            raise error.__context__ from None
        raise AudioError(f"the file is malformed, or of an unusual kind ({error})") from error
