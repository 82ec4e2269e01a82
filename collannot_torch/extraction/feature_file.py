"""Features in an `.npz`: a zip with one array per song, named `id`, or one per stream, named `id::stream`."""

import dataclasses
import io
import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from collannot_torch.config import build
from collannot_torch.errors import CollannotError
from collannot_torch.extraction.extracted import Extracted
from collannot_torch.features.settings import FACTS, FeatureSettings
from collannot_torch.features.streams import Song
from collannot_torch.features.summary import PER_BEAT
from collannot_torch.features.versions import versions_of
from collannot_torch.io.files import replacing

SEPARATOR = "::"
UNNAMED_STREAM = "features"
FORMAT_VERSION = 1

_MARK = b'{"collannot":'
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, RuntimeError, ValueError)


class FeatureFile(Mapping[str, Song]):
    """The songs of an `.npz` by id, each read and checked when it is asked for.

    A file from `write_features` knows its `settings` and its feature sets' `versions`, and its streams have the names
    that they have for audio. In any other file, arrays named by id alone are the stream `features`.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise CollannotError(f"{path}: no such file of features")
        try:
            self._archive = zipfile.ZipFile(path)
        except _ZIP_ERRORS as error:
            raise CollannotError(f"{path} is not an .npz file, or is cut short") from error
        self.settings, self.versions, only_stream = self._read_comment()
        self._members = self._list_members(only_stream)
        self._widths: dict[str, tuple[str, int]] = {}

    @staticmethod
    def is_ours(path: Path) -> bool:
        """Whether `write_features` wrote the file."""
        with suppress(*_ZIP_ERRORS), zipfile.ZipFile(path) as archive:
            return archive.comment.startswith(_MARK)
        return False

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, song: object) -> bool:
        return isinstance(song, str) and _as_stored(song) in self._members

    def __getitem__(self, song: str) -> Song:
        return {stream: self._read(stream, member) for stream, member in self._members[_as_stored(song)].items()}

    def _read_comment(self) -> tuple[FeatureSettings | None, dict[str, int], str | None]:
        if not self._archive.comment.startswith(_MARK):
            return None, {}, None
        with suppress(CollannotError, KeyError, TypeError, ValueError):
            comment = json.loads(self._archive.comment)
            if comment["collannot"] == FORMAT_VERSION:
                settings = build(FeatureSettings, comment["settings"], "settings")
                versions = dict.fromkeys(versions_of(settings), 1) | comment.get("versions", {})
                return settings, versions, comment["stream"]
        raise CollannotError(f"{self.path} is damaged, or was written by a newer version of collannot")

    def _list_members(self, only_stream: str | None) -> dict[str, dict[str, str]]:
        """For each song and stream, the name in the zip."""
        members = self._archive.namelist()
        if not members:
            raise CollannotError(f"{self.path} holds no songs")
        if foreign := next((member for member in members if not member.endswith(".npy")), None):
            raise CollannotError(f"{self.path} is not an .npz of features: it holds {foreign!r}, which is no array")
        keys = {member.removesuffix(".npy"): member for member in members}
        if only_stream or not _name_streams(keys):
            return {key: {only_stream or UNNAMED_STREAM: member} for key, member in keys.items()}
        songs: dict[str, dict[str, str]] = {}
        for key, member in keys.items():
            song, stream = key.rsplit(SEPARATOR, 1) if SEPARATOR in key else (key, UNNAMED_STREAM)
            songs.setdefault(song, {})[stream] = member
        streams = dict.fromkeys(stream for found in songs.values() for stream in found)
        for song, found in songs.items():
            if missing := [stream for stream in streams if stream not in found]:
                raise CollannotError(f"{self.path}: {song!r} lacks the stream {missing[0]!r}, which other songs have")
        return {song: {stream: found[stream] for stream in streams} for song, found in songs.items()}

    def _read(self, stream: str, member: str) -> torch.Tensor:
        key = member.removesuffix(".npy")
        subject = f"{self.path}: {key!r}"
        try:
            array = np.lib.format.read_array(io.BytesIO(self._archive.read(member)), allow_pickle=False)
        except Exception as error:  # Each decompressor has errors of its own, and so has the parser of the header.
            if "allow_pickle" in str(error):
                raise CollannotError(f"{subject} holds pickled objects, which are never loaded; save numbers") from None
            raise CollannotError(f"{subject} is damaged: {error}") from error
        if array.dtype.kind not in "biuf":
            raise CollannotError(f"{subject} holds values of type {array.dtype}, not real numbers")
        if array.ndim not in (1, 2) or not array.size:
            raise CollannotError(f"{subject} has the shape {array.shape}; it should be (steps, dims) or (dims,)")
        with np.errstate(over="ignore"):
            values = np.atleast_2d(np.ascontiguousarray(array, np.float32))
        if not np.isfinite(values).all():
            raise CollannotError(f"{subject} holds NaN or infinite values")
        other, width = self._widths.setdefault(stream, (key, values.shape[1]))
        if values.shape[1] != width:
            raise CollannotError(f"{subject} has a width of {values.shape[1]}, but {other!r} has {width}")
        return torch.from_numpy(values)


def write_features(output: str | Path, results: Iterable[Extracted], settings: FeatureSettings) -> list[Extracted]:
    """Write what `extract` gives, song by song under its resolved path, and return the files that failed.

    `output` is replaced only when all is written, and not at all if there is no song to put in it.
    """
    output = Path(os.path.realpath(output))
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        raise CollannotError(f"cannot write {output}: it should be a file in a folder that exists and is writable")
    failures: list[Extracted] = []
    songs = _distinct_songs(results, failures)
    if first := next(songs, None):
        with replacing(output) as draft, zipfile.ZipFile(draft, "x") as archive:
            for song, streams in chain([first], songs):
                only_stream = _write_song(archive, song, streams)
            comment = {"collannot": FORMAT_VERSION, "settings": dataclasses.asdict(settings), "stream": only_stream}
            archive.comment = json.dumps(comment | {"versions": versions_of(settings)}).encode()
    return failures


def _distinct_songs(results: Iterable[Extracted], failures: list[Extracted]) -> Iterator[tuple[str, Song]]:
    """Each song once, with its id. The files that failed are added to `failures`."""
    seen = set()
    for result in results:
        if result.error:
            failures.append(result)
        elif (song := _as_stored(os.path.realpath(result.path))) not in seen:
            seen.add(song)
            yield song, result.song


def _write_song(archive: zipfile.ZipFile, song: str, streams: Song) -> str | None:
    """Returns the name of the stream if there is only one to learn from, which is then stored by id alone."""
    learnt = [stream for stream in streams if stream not in FACTS]
    only_stream = learnt[0] if len(learnt) == 1 else None
    for stream in [only_stream] if only_stream else [stream for stream in streams if stream not in PER_BEAT]:
        key = song if only_stream else f"{song}{SEPARATOR}{stream}"
        with archive.open(f"{key}.npy", "w") as file:
            np.lib.format.write_array(file, streams[stream].numpy())
    return only_stream


def _name_streams(keys: Mapping[str, str]) -> bool:
    """Whether `::` sets off streams, and is not just a part of some ids."""
    songs = [key.rpartition(SEPARATOR)[0] for key in keys]
    return all(songs) or any(song in keys for song in songs)


def _as_stored(song: str) -> str:
    """Names in a zip are valid Unicode, with forward slashes."""
    return song.replace(os.sep, "/").encode(errors="backslashreplace").decode()
