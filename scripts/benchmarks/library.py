"""Tagging a large index of made-up songs: by a model that is new to it, and again."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.growth import cost
from benchmarks.timing import Bench, Row, python_time
from collannot_torch import Library
from collannot_torch.audio.files import Stamp, Stretch
from collannot_torch.features.summary import summarise
from collannot_torch.library.index import Entry

SONGS = 100_000

LOOK_AT_FILES = "import pathlib, sys; [path.stat() for path in pathlib.Path(sys.argv[1]).rglob('*.mp3')]"


def fill(library: Library, folder: Path, examples: list[Path], songs: int) -> None:
    """Index empty files, which cannot be decoded, with summaries that lie between those of two real songs."""
    index, settings, random = library.index, library.model_file.with_fingerprint(), np.random.default_rng(0)
    real = [summarise(file.song) for file in library.model_file.listen(map(Stretch.of, examples), settings)]
    with index.database.transaction():
        for number in range(songs):
            path = folder / f"artist {number // 100}" / f"album {number // 10}" / f"{number}.mp3"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            (first, second), share = (real[row] for row in random.integers(len(real), size=2)), random.random()
            means = {name: share * first[name] + (1 - share) * second[name] for name in first if len(first[name]) == 1}
            song = index.song_with(hashlib.md5(bytes(path)).digest())
            index.put_file(Stamp.of(path), 0, {Entry(song): {"title": path.stem, "artist": path.parts[-3]}})
            index.add_summary(song, settings, first | means, 240.0, partial=False)


def run(bench: Bench, model: str = "default", songs: int = SONGS) -> Iterator[Row]:
    folder = bench.scratch / "music"
    with Library(bench.scratch / "index.sqlite", model) as library:
        fill(library, folder, bench.songs[:4], songs)
    floor = python_time("-c", LOOK_AT_FILES, folder, repeats=1)
    for work in ("stored songs by a new model", "unchanged files"):
        seconds, megabytes = cost(bench, "tag", folder, "--model", model, "--format", "jsonl")
        note = f"peak {megabytes:,.0f} MB; the index takes {library.path.stat().st_size / songs / 1000:.1f} kB a song"
        yield Row(f"`tag`, {songs:,} {work}", "`stat` of each file", seconds, floor, note)
