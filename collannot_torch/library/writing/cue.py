"""Cue sheets, which divide an album that is kept in one file into its tracks."""

import os
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from collannot_torch.audio.files import ENDINGS
from collannot_torch.errors import AudioError
from collannot_torch.library.writing.code_pages import text_of_sheet
from collannot_torch.library.writing.tags import OwnTags, open_tags, tidy

LARGEST_SHEET = 1 << 20
FRAMES_PER_SECOND = 75

_COMMAND = re.compile(r"\s*(?:REM\s+)?(\w+)\s+(.*?)\s*", re.IGNORECASE)


class Track(NamedTuple):
    number: int
    start: float
    end: float | None
    """In seconds, like `start`. The last track lasts to the end of its file."""
    tags: OwnTags


class CueSheets:
    """Finds the sheets of many files, and reads those of a folder once."""

    def __init__(self) -> None:
        self._in_folder = lru_cache(64)(_sheets_in)

    def beside(self, path: Path) -> list[Track]:
        """The tracks that a `.cue` file in the same folder gives a file, which is not opened."""
        named = self._in_folder(path.parent)
        return named.get(_folded(path.name)) or named.get(_folded(path.stem), [])

    def tracks(self, path: Path) -> list[Track]:
        """The tracks of a file that holds several, by a sheet beside it or in it. Any other file has none."""
        with suppress(AudioError, OSError), open_tags(path) as tags:
            embedded = max(parse(tags.text("CUESHEET")).values(), key=len, default=[])
            chapters = [Track(number, start, None, {}) for number, start in enumerate(tags.chapter_starts, 1)]
            for tracks in (self.beside(path), embedded, chapters):
                # A sheet that mostly lies past the file's end was left from an album that has since been split.
                inside = [track for track in tracks if not tags.duration or track.start < tags.duration]
                if 2 * len(inside) >= len(tracks) and len(inside := _in_order(inside)) > 1:
                    return inside
        return []


def parse(text: str) -> dict[str, list[Track]]:
    """The audio tracks that start in each file that a sheet names. Lines that make no sense are passed over."""
    files: dict[str, list[tuple[int, float, dict[str, str]]]] = {}
    album: dict[str, str] = {}
    file, number, texts = "", None, album
    for line in text.splitlines():
        if not (match := _COMMAND.fullmatch(line[:1000].lstrip("\ufeff"))):
            continue
        command, argument = match[1].upper(), match[2]
        if command == "FILE":
            file = _unquoted(re.sub(r"\s+\w+$", "", argument))
            files.setdefault(file, [])
        elif command == "TRACK":
            track = re.fullmatch(r"(?i)([0-9]{1,4})(\s+AUDIO)?", argument)
            number, texts = int(track[1]) if track else None, {}
        elif command == "INDEX" and number is not None:
            if index := re.fullmatch(r"0*1\s+([0-9]{1,5}):([0-9]{1,2})(?:[:.]([0-9]{1,3}))?", argument):
                start = 60 * int(index[1]) + int(index[2]) + int(index[3] or 0) / FRAMES_PER_SECOND
                files.setdefault(file, []).append((number, start, texts))
        else:
            texts[command] = _unquoted(argument)
    return {
        name: _in_order([Track(number, start, None, _tags(album, texts)) for number, start, texts in tracks])
        for name, tracks in files.items()
    }


def _unquoted(text: str) -> str:
    return (text[1:].removesuffix('"') if text.startswith('"') else text).strip()


def _tags(album: dict[str, str], track: dict[str, str]) -> OwnTags:
    either = album | track
    credits = {"title": track.get("TITLE", ""), "artist": either.get("PERFORMER", "")}
    credits |= {"album": album.get("TITLE", ""), "album_artist": album.get("PERFORMER", "")}
    return tidy(credits, either.get("DATE", ""), {"genre": [either.get("GENRE", "")]})


def _in_order(tracks: list[Track]) -> list[Track]:
    """Each track ends where the next starts, so a gap belongs to the track before it, as on a CD player."""
    ordered = sorted({track.start: track for track in tracks}.values(), key=lambda track: track.start)
    if len({track.number for track in ordered} - {0}) < len(ordered):
        ordered = [track._replace(number=number) for number, track in enumerate(ordered, 1)]
    ends = [*(track.start for track in ordered[1:]), None]
    return [track._replace(end=end) for track, end in zip(ordered, ends, strict=False)]


def _sheets_in(folder: Path) -> dict[str, list[Track]]:
    """Tracks by the name or the stem of their file. A sheet often still names the WAV that was ripped."""
    names, certain, likely = [], {}, {}
    with suppress(OSError):
        names = sorted(name for name in os.listdir(folder) if not name.startswith("._"))  # noqa: PTH208
    audio = [_folded(name) for name in names if name.lower().endswith(tuple(ENDINGS))]
    for sheet in (folder / name for name in names if name.lower().endswith(".cue")):
        with suppress(OSError):
            files = (
                parse(text_of_sheet(sheet.read_bytes()))
                if sheet.is_file() and sheet.stat().st_size < LARGEST_SHEET
                else {}
            )
            for name, tracks in ((PureWindowsPath(name), tracks) for name, tracks in files.items() if len(tracks) > 1):
                certain[_folded(name.name)] = likely[_folded(name.stem)] = tracks
                if len(files) == 1 and _folded(name.name) not in audio:
                    likely.setdefault(audio[0] if len(audio) == 1 else _folded(sheet.stem), tracks)
    return likely | certain


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
