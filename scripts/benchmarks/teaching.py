"""Asking and teaching libraries of up to 100,000 made-up songs, as whole commands and from Python."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.growth import cost
from benchmarks.timing import Bench, Row, best_time
from collannot_torch import Library
from collannot_torch.audio.files import Stamp
from collannot_torch.features.facts import KEYS
from collannot_torch.features.summary import BY_SECTION, FINGERPRINT_BYTES
from collannot_torch.library import Playlist
from collannot_torch.library.index import Entry

SONGS = 100_000
GENRES = ("Rock", "Jazz", "Pop", "Électro", *(f"Genre {number}" for number in range(36)))


def song_at(folder: Path, number: int) -> Path:
    return folder / f"Artist {number // 40}" / f"Album {number // 10}" / f"{number % 10:02} Song {number}.mp3"


def fill(library: Library, folder: Path, clips: list[Path], count: int) -> None:
    """Index empty files, each with a blend of real clips' summaries. One in 50 is a copy, and 60% have a genre."""
    index, settings, random = library.index, library.model_file.with_fingerprint(), np.random.default_rng(0)
    real = list(filter(None, index.summaries(settings, [file.entries[0].song for file in library.listen(clips)])))
    index.database.execute("DELETE FROM files")
    blended = [name for name in real[0] if name not in (*BY_SECTION, "fingerprint")]
    streams = {name: np.concatenate([summary[name] for summary in real]) for name in blended}
    with index.database.transaction():
        for number in range(count):
            main = number // 40 % len(real)
            if number % 50 != 49:
                shares = random.normal(0, 0.5 / len(real) ** 0.5, (1, len(real))).astype(np.float32)
                shares[0, main] += 1 - shares.sum()
                summary = real[main] | {name: shares @ values for name, values in streams.items()}
                summary["fingerprint"] = random.integers(-40, 40, (FINGERPRINT_BYTES // 6, 6), np.int8)
                duration = random.normal(240, 50)
            path = song_at(folder, number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            tags = {"title": path.stem[3:], "album": path.parent.name, "artist": path.parents[1].name}
            tags |= {"genre": GENRES[main % len(GENRES)], "key": KEYS[number % 24]} if number // 10 % 5 < 3 else {}
            song = index.song_with(number.to_bytes(16))
            index.put_file(Stamp.of(path), 0, {Entry(song): tags | {"year": 1960 + number // 10 % 65}})
            index.add_summary(song, settings, summary, duration, False)
    for _ in library.stream(folder):
        pass


def jobs(folder: Path, count: int) -> dict[str, tuple[list[str | Path], Callable[[Library], object]]]:
    """Each command's arguments, and the same from Python."""
    song, other, page = song_at(folder, 0), song_at(folder, count // 2 + 400), folder.with_suffix(".html")
    query, mix = ["artist 12", "key:8A~", "or", "year:1970..1979", "rock"], Playlist(2, 120, "mix")
    return {
        "`search` by labels": (["search", "jazz", "-fast"], lambda library: library.search("jazz -fast")),
        "`search` by name, key and year": (["search", *query], lambda library: library.search(query)),
        "`search` for a mixed playlist": (
            ["search", "rock", "--per-artist=2", "--minutes=120", "--order=mix"],
            lambda library: library.search("rock", None, playlist=mix),
        ),
        "`similar`": (["similar", song], lambda library: library.similar(song)),
        "`similar --where --to`": (
            ["similar", song, "--to", other, "--where", "year:1970.."],
            lambda library: library.similar(song, to=other, where="year:1970.."),
        ),
        "`correct`": (["correct", other, "genre=Blues"], lambda library: library.correct(song, {"genre": ["Blues"]})),
        "`report`": (["report", "-o", page], lambda library: library.report(page)),
        "`duplicates`": (["duplicates"], Library.duplicates),
        "`doubts`": (["doubts"], Library.doubts),
        "`learn`": (["learn"], Library.learn),
    }


def call(function: Callable[[Library], object], index: Path) -> None:
    with Library(index) as library:
        function(library)


def run(bench: Bench) -> Iterator[Row]:
    for count in (SONGS // 100, SONGS // 10, SONGS):
        own = replace(bench, scratch=bench.scratch.resolve() / str(count))
        with Library(own.scratch / "index.sqlite") as library:
            fill(library, own.scratch / "music", bench.clips, count)
        for name, (arguments, function) in jobs(own.scratch / "music", count).items():
            repeats = 3 if arguments[0] in ("search", "similar") else 1
            seconds, megabytes = min(cost(own, *arguments) for _ in range(repeats))
            call(Library.forget, library.path)
            from_python = best_time(partial(call, function, library.path), repeats)
            yield Row(f"{name}, {count:,} songs", "from Python", seconds, from_python, f"peak {megabytes:,.0f} MB")
