"""Writing tags into whole songs, and taking them out again."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mediafile

from benchmarks.growth import cost
from benchmarks.timing import Bench, Row, best_time
from collannot_torch import Library


def write_in_place(paths: list[Path]) -> None:
    for path in paths:
        file = mediafile.MediaFile(path)
        file.update({"genre": "Jazz", "bpm": 120, "initial_key": "Am"})
        file.save()


def run(bench: Bench) -> Iterator[Row]:
    """The songs are tagged before the clock starts."""
    for copies in (1, 10):
        (folder := bench.scratch / str(copies)).mkdir()
        paths = [shutil.copy(song, folder / f"{row}{song.suffix}") for row, song in enumerate(bench.songs * copies)]
        with Library(bench.scratch / "index.sqlite") as library:
            writing = best_time(partial(library.write, library.tag(folder)), repeats=1)
            undoing = best_time(library.undo, repeats=1)
        what = f"{len(paths)} songs of {sum(path.stat().st_size for path in paths) / 1e6:,.0f} MB"
        for option, seconds in (("--write", writing), ("--undo", undoing)):
            yield Row(f"`tag {option}`, {what}", "from Python", cost(bench, "tag", folder, option)[0], seconds)
        peer_seconds = best_time(partial(write_in_place, paths), repeats=1)
        yield Row(f"`Library.write`, {what}", "mediafile, in place and unchecked", writing, peer_seconds)
