"""A song as the library lists it, and as people and programs name it."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from collannot_torch.errors import CollannotError
from collannot_torch.labels.annotation import Annotation
from collannot_torch.library.index import Entry, Index

Songs = str | os.PathLike[str] | int | Iterable[str | os.PathLike[str] | int]
"""Files, folders, tracks of a cue sheet as `album.flac#3`, or the `file_id` of listed songs."""


class Address(TypedDict, total=False):
    """What tells a listed song from all others."""

    file_id: int
    """The number of the file, or of its track, in the index. It stays the same when the file moves."""
    path: str
    track: int


class Match(Annotation, total=False):
    """An annotation with a resolved `path`, the owner's answers in place of the model's, and the file's own names."""

    file_id: int
    title: str
    artist: str
    album: str
    album_artist: str
    year: int
    camelot: str
    fit: float
    """In the results of a search: how well the song answers it, from 0 to 1."""


class Places(NamedTuple):
    """Files and folders, and the tracks that are meant of those files of which not all are."""

    paths: list[str]
    tracks: dict[str, set[int]]

    @classmethod
    def of(cls, songs: Songs, index: Index) -> "Places":
        whole, tracks = [], dict[str, set[int]]()
        for song in [songs] if isinstance(songs, str | os.PathLike | int) else songs:
            if isinstance(song, str | os.PathLike):
                path, track = os.fspath(song), 0
                if not os.path.lexists(path) and (numbered := re.fullmatch(r"(.+)#(\d{1,9})", path, re.DOTALL)):
                    path, track = numbered[1], int(numbered[2])
            elif rows := index.database.execute("SELECT path, track FROM files WHERE id = ?", int(song)):
                path, track = os.fsdecode(rows[0][0]), rows[0][1]
            else:
                raise CollannotError(f"the library has no song with the number {song}")
            if not os.path.lexists(path):
                raise CollannotError(f"{path}: no such file or folder")
            if track:
                tracks.setdefault(path, set()).add(track)
            else:
                whole.append(path)
        return cls(list(dict.fromkeys([*whole, *tracks])), {p: own for p, own in tracks.items() if p not in whole})

    def meant(self, path: str, entries: list[Entry]) -> list[Entry]:
        """Return the songs of a file that were named."""
        if path not in self.tracks or not entries:
            return entries
        if lacking := self.tracks[path] - {entry.track for entry in entries}:
            raise CollannotError(f"{path} has no track {min(lacking)}")
        return [entry for entry in entries if entry.track in self.tracks[path]]


def display_name(song: Mapping[str, Any]) -> str:
    title = song.get("title") or Path(song["path"]).stem
    return f"{song['artist']} - {title}" if "artist" in song else title
