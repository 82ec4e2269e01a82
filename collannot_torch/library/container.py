"""An audio file's packets and tags as FFmpeg sees them, without decoding."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from collannot_torch.audio.files import open_audio
from collannot_torch.errors import AudioError
from collannot_torch.io.text import printable

if TYPE_CHECKING:
    from av.container import InputContainer

CREDITS = ("title", "artist", "album")
LONGEST_CREDIT = 200

_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


@contextmanager
def open_container(path: Path) -> "Iterator[InputContainer]":
    import av

    from collannot_torch.audio import container as packets

    with open_audio(path) as file, packets.open_container(file) as container:
        if not container.streams.audio or not container.streams.audio[0].codec_context:
            raise AudioError("holds no audio")
        try:
            yield container
        except av.FFmpegError as error:
            raise AudioError(f"the file is damaged: {error.strerror}") from error


def text_tags(container: "InputContainer") -> dict[str, str]:
    """By name in lower case. Ogg keeps them with the stream, and other formats with the file."""
    tags = container.streams.audio[0].metadata | container.metadata
    return {name.lower(): value for name, value in tags.items()}


def as_text(value: str) -> str:
    """A tag's bytes that are not UTF-8 arrive as lone surrogates. ID3v1 defines them as Latin-1."""
    return value.translate(_LATIN_1)


def read_credits(path: Path) -> dict[str, str]:
    with suppress(AudioError), open_container(path) as container:
        tags = text_tags(container)
        return {name: printable(as_text(tags[name]).strip()[:LONGEST_CREDIT]) for name in CREDITS if name in tags}
    return {}
