"""Choosing songs for a playlist that needs no editing, and writing it as extended M3U."""

import codecs
import math
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.io.files import replacing
from collannot_torch.io.text import printable
from collannot_torch.library.match import Match, display_name
from collannot_torch.library.search.duplicates import Copies
from collannot_torch.library.search.query import fold
from collannot_torch.library.search.ranking import ORDERS

SAME_LENGTH = 5.0
"""Songs with one artist and title are one song if their lengths differ by at most these seconds."""


@dataclass(frozen=True)
class Playlist:
    """The rules of a playlist. It always has one copy of each song, and only songs that match."""

    per_artist: int | None = None
    """The most songs by one artist."""
    minutes: float | None = None
    """The greatest total length."""
    order: str = "fit"
    """One of `ORDERS`. The best songs are chosen first, and then put in this order."""

    def __post_init__(self) -> None:
        if any(limit is not None and not limit > 0 for limit in (self.per_artist, self.minutes)):
            raise CollannotError("a playlist's length and its songs for each artist must be above zero")
        if self.order not in ORDERS:
            raise CollannotError(f"there is no order {self.order!r}; choose from {', '.join(ORDERS)}")


class Selection:
    """The songs taken so far, as rows of a collection, and whether the rules leave room for another."""

    def __init__(self, copies: Copies, rules: Playlist | None, limit: int | None, barred: Iterable[int] = ()) -> None:
        """Without rules, every file is taken that is on the disk. With rules, no copy of a `barred` row is."""
        self.rows: list[int] = []
        self._copies, self._songs, self._rules = copies, copies.songs, rules
        self._limit = math.inf if limit is None else limit
        self._seconds = 60 * rules.minutes if rules and rules.minutes else math.inf
        self._artists: Counter[str] = Counter()
        self._by_name: dict[tuple[str, str], list[int]] = {}
        self._met = list(barred)
        self._places: dict[int, int] = {}
        self._barred = self._fixed = len(self._met)

    @property
    def is_full(self) -> bool:
        return len(self.rows) >= self._limit

    def fill(self, rows: Iterable[int]) -> None:
        """Take from rows in their order. Once full, look on for as long as they are copies, which may be better."""
        for row in rows:
            if not self.is_full:
                self.take(row)
            elif not (self._rules and self._merged(row)):
                break

    def insist(self, rows: Sequence[int]) -> None:
        """Take songs whatever the rules say. No other copy replaces them."""
        for row in rows:
            self._add(row)
        self._fixed = len(self._met)

    def kept(self, row: int) -> int:
        """Return the copy that stands for a row that was taken."""
        return self._met[self._places[row]]

    def take(self, row: int) -> bool:
        """Add a song if the rules allow it, and return whether they did."""
        if self._rules is None:
            self.rows += [row] * (is_there := self._songs.is_on_disk(row))
            return is_there
        artist, seconds = self._name(row)[0], self._songs.numbers("duration")[row]
        is_refused = seconds > self._seconds or (
            artist and self._artists[artist] >= (self._rules.per_artist or math.inf)
        )
        if is_refused or not self._songs.is_on_disk(row) or self._merged(row):
            return False
        self._add(row)
        return True

    def _add(self, row: int) -> None:
        self._artists[self._name(row)[0]] += 1
        self._seconds -= np.nan_to_num(self._songs.numbers("duration")[row])
        self._by_name.setdefault(self._name(row), []).append(len(self._met))
        self._places[row] = len(self._met)
        self._met.append(row)
        self.rows.append(row)

    def _merged(self, row: int) -> bool:
        """Return whether a song is here already, and keep the better of its copies."""
        durations, name = self._songs.numbers("duration"), self._name(row)
        namesakes = self._by_name.get(name, []) if all(name) else []
        alike = (at for at in namesakes if abs(durations[self._met[at]] - durations[row]) <= SAME_LENGTH)
        if (place := next(alike, None)) is None and (place := self._copies.find(row, self._met)) is None:
            return False
        kept = self._met[place]
        longer = durations[row] - durations[kept]
        if place >= self._fixed and longer <= self._seconds and self._copies.ranked([kept, row])[0][0] == row:
            self._met[place] = self.rows[place - self._barred] = row
            self._seconds -= longer
        return True

    def _name(self, row: int) -> tuple[str, str]:
        return fold(self._songs.column("artist")[row] or ""), fold(self._songs.column("title")[row] or "")


def playlist_lines(matches: Sequence[Match], path: Path | None = None, music: Sequence[Path] = ()) -> Iterator[str]:
    """Yield the lines of a playlist that is to be saved as `path`, if it is saved.

    Where it lies inside one of the `music` folders or inside the folder that the songs share, the paths of the
    songs there are relative to it. A path that no line could hold becomes a `file:` URI.
    """
    places = [Path(match["path"]) for match in matches]
    folder = path.resolve().parent if path else None
    if len({place.anchor for place in places}) == 1:
        music = [*music, Path(os.path.commonpath([place.parent for place in places]))]
    around = [root for root in music if folder and root != root.parent and folder.is_relative_to(root)]
    entries = []
    for place in places:
        entry = os.path.relpath(place, folder) if any(map(place.is_relative_to, around)) else str(place)
        if entry != entry.rstrip() or any(unicodedata.category(sign) in ("Cc", "Cs", "Zl", "Zp") for sign in entry):
            entry = place.as_uri()
        entries.append(f".{os.sep}{entry}" if entry.startswith(("#", " ")) else entry)
    # Players on Windows take an .m3u file to be in the system's code page, unless it begins with this mark.
    needs_mark = path is not None and path.suffix.lower() != ".m3u8" and not all(map(str.isascii, entries))
    yield f"{codecs.BOM_UTF8.decode() * needs_mark}#EXTM3U"
    for match, entry in zip(matches, entries, strict=True):
        yield f"#EXTINF:{round(match.get('duration', -1))},{printable(' '.join(display_name(match).split()))}"
        if "track" in match:
            yield f"#EXTVLCOPT:start-time={match['start']:.3f}"
            yield f"#EXTVLCOPT:stop-time={match['end']:.3f}"
        yield entry


def write_playlist(matches: Iterable[Match], path: str | Path, music: Sequence[Path] = ()) -> None:
    """Save songs as an M3U playlist. `music` names the folders inside which its paths are relative."""
    lines = playlist_lines(list(matches), Path(path), music)
    with replacing(Path(path)) as draft:
        draft.write_bytes("".join(f"{line}\n" for line in lines).encode())
