"""A second opinion on an edited file: FFmpeg must find in it all that it found in the original."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from collannot_torch.errors import AudioError
from collannot_torch.library.container import as_text, open_container, text_tags

_WRITTEN = re.compile(r"genre|mood|tmoo|bpm|tbpm|tmpo|tkey|initialkey|collannot_.*")


class Survey(NamedTuple):
    streams: list[bytes]
    """A digest of the packets of each stream. Cover art is a stream."""
    texts: set[str]
    """The values of the tags that are never written, and those that mutagen cannot decode and so could not restore."""

    @classmethod
    def of(cls, path: Path) -> "Survey":
        with open_container(path) as container:
            texts = {
                as_text(value).strip()
                for name, value in text_tags(container).items()
                if not _WRITTEN.fullmatch(name) or as_text(value) != value
            }
            hashes = {stream.index: hashlib.sha256() for stream in container.streams}
            for packet in container.demux():
                if packet.size:
                    hashes[packet.stream_index].update(packet)
            return cls(sorted(hash.digest() for hash in hashes.values()), texts - {""})


def check_intact(original: Path, edited: Path) -> None:
    """Tag libraries trust a file's headers, and mend or drop what they cannot parse. Untidy files suffer from both."""
    before, after = Survey.of(original), Survey.of(edited)
    if before.streams != after.streams:
        raise AudioError("the file is malformed, and writing would alter its audio or cover art")
    if not before.texts <= after.texts:
        raise AudioError("the file's tags are malformed, and writing would alter some of them")
