"""Asking and teaching a library of 100,000 made-up songs, as whole commands, against the time that each may take."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import Bench, Row
from collannot_torch import Library
from collannot_torch.audio.files import Stamp
from collannot_torch.features.facts import KEYS
from collannot_torch.features.summary import BY_SECTION, FINGERPRINT_BYTES
from collannot_torch.library.index import Entry

SONGS = 100_000
GENRES = ("Rock", "Jazz", "Pop", "Électro", *(f"Genre {number}" for number in range(36)))


def song_at(folder: Path, number: int) -> Path:
    return folder / f"Artist {number // 40}" / f"Album {number // 10}" / f"{number % 10:02} Song {number}.mp3"


def fill(library: Library, folder: Path, clips: list[Path], count: int = SONGS) -> None:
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


def commands(folder: Path, count: int = SONGS) -> dict[str, tuple[float, list[str | Path]]]:
    """Each command's limit in seconds, and its arguments."""
    song, other = song_at(folder, 0), song_at(folder, count // 2 + 400)
    return {
        "`search` by labels": (1, ["search", "jazz", "-fast"]),
        "`search` by name, key and year": (1, ["search", "artist 12", "key:8A~", "or", "year:1970..1979", "rock"]),
        "`search` for a mixed playlist": (1, ["search", "rock", "--per-artist=2", "--minutes=120", "--order=mix"]),
        "`similar`": (1, ["similar", song]),
        "`similar --where --to`": (1, ["similar", song, "--to", other, "--where", "year:1970.."]),
        "`correct`": (3, ["correct", other, "genre=Blues", "bpm=96"]),
        "`duplicates`": (120, ["duplicates"]),
        "`doubts`": (120, ["doubts"]),
        "`learn`": (120, ["learn"]),
    }


def measure(arguments: list[str | Path], index: Path) -> tuple[float, float, float]:
    """Return a command's seconds on the clock and of the processor, and its greatest memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "collannot_torch", *arguments, "--index", index]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def run(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch.resolve() / "music"
    with Library(bench.scratch / "index.sqlite") as library:
        fill(library, folder, bench.clips)
    for name, (limit, arguments) in commands(folder).items():
        seconds, _, memory = min(measure(arguments, library.path) for _ in range(3 if limit == 1 else 1))
        yield Row(f"{name}, {SONGS:,} songs", "the limit", seconds, limit, f"{memory:.1f} GB")
