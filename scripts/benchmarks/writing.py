"""Writing tags into whole songs, and taking them out again."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import mediafile

from benchmarks.timing import Bench, Row, best_time
from collannot_torch import Library


def write_in_place(paths: list[Path]) -> None:
    for path in paths:
        file = mediafile.MediaFile(path)
        file.update({"genre": "Jazz", "bpm": 120, "initial_key": "Am"})
        file.save()


def run(bench: Bench) -> Iterator[Row]:
    paths = [Path(shutil.copy(song, bench.scratch / f"{row}{song.suffix}")) for row, song in enumerate(bench.songs)]
    with Library(bench.scratch / "index.sqlite") as library:
        songs = library.tag(paths)
        writing = best_time(lambda: library.write(songs, overwrite=True), repeats=1)
        undoing = best_time(library.undo, repeats=1)
    peer, peer_seconds = "mediafile, in place and unchecked", best_time(lambda: write_in_place(paths), repeats=1)
    note = f"{sum(path.stat().st_size for path in paths) / 1e6:,.0f} MB"
    yield Row(f"Writing tags into {len(paths)} songs", peer, writing, peer_seconds, note)
    yield Row("Undoing that", peer, undoing, peer_seconds, note)
