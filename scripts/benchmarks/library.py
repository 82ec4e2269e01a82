"""Whole commands on a large index of made-up songs, and the price of writing tags safely."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import mutagen
import numpy as np

from benchmarks.timing import Bench, Row, best_time, python_time
from collannot_torch import Library
from collannot_torch.labels.annotation import Annotation
from collannot_torch.library.files import Stamp

MODEL = "fast"
SONGS = 100_000
RERUN = 10_000

RANK_JSON_LINES = """
import heapq, json, math, sys
songs = map(json.loads, open(sys.argv[1]))
vector = lambda song: [score for scores in song["scores"].values() for score in scores.values()]
first = vector(next(songs))
print(*(song["path"] for song in heapq.nlargest(20, songs, key=lambda song: {key})), sep="\\n")
"""
LOOK_AT_FILES = "import pathlib, sys; [path.stat() for path in pathlib.Path(sys.argv[1]).rglob('*.mp3')]"


def fill(library: Library, folder: Path, lines: Path) -> None:
    """Index empty files with random scores, and list the same results as JSON lines."""
    file, random = library.model_file, np.random.default_rng(0)
    model = library.index.add_model(file.identity, file.path, file.vocabulary)
    with lines.open("w") as listing:
        for number in range(SONGS):
            path = folder / f"shelf {number // RERUN}" / f"album {number // 100}" / f"{number}.mp3"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            draws = iter(random.random(len(file.vocabulary)).tolist())
            scores = {c.name: dict(zip(c.labels, draws, strict=False)) for c in file.vocabulary.categories}
            labels = {c.name: [c.labels[0]] for c in file.vocabulary.categories}
            song = Annotation(path=str(path), duration=200.0, bpm=120.0, key="A minor", labels=labels, scores=scores)
            library.index.add_result(model, Stamp.of(path), number.to_bytes(32), {"title": path.stem}, song)
            print(json.dumps(song), file=listing)


def commands(bench: Bench) -> Iterator[Row]:
    folder, lines = bench.scratch / "music", bench.scratch / "songs.jsonl"
    with Library(bench.scratch / "index.sqlite", MODEL) as library:
        fill(library, folder, lines)
        vocabulary = library.vocabulary

    def ours(*arguments: str | Path) -> float:
        return python_time("-m", "collannot_torch", *arguments, "--index", library.path)

    def peer(key: str) -> float:
        return python_time("-c", RANK_JSON_LINES.format(key=key), lines, repeats=1)

    wanted, unwanted = (f"song['scores'][{category!r}][{label!r}]" for category, label in vocabulary.labels[:2])
    seconds = ours("search", vocabulary.names[0], f"-{vocabulary.names[1]}")
    scan, note = "a script over JSON lines", f"{len(vocabulary)} labels; target 1 s"
    yield Row(f"`search`, {SONGS:,} songs", scan, seconds, peer(f"{wanted} * (1 - {unwanted})"), note)
    seconds = ours("similar", folder / "shelf 0" / "album 0" / "0.mp3")
    yield Row(f"`similar`, {SONGS:,} songs", scan, seconds, peer("-math.dist(vector(song), first)"), note)
    seconds, floor = (
        ours("tag", folder / "shelf 0", "--model", MODEL),
        python_time("-c", LOOK_AT_FILES, folder / "shelf 0"),
    )
    yield Row(f"`tag`, {RERUN:,} unchanged files", "`stat` of each file", seconds, floor, "a floor; target 10 s")


def writing(bench: Bench) -> Row:
    copies = [Path(shutil.copy(song, bench.scratch)) for song in bench.songs]
    genres = (f"Genre {number}" for number in range(100))

    def ours() -> None:
        genre = next(genres)
        said = Annotation(labels={"genre": [genre]}, scores={"genre": {genre: 1.0}})
        with Library(bench.scratch / "writing.sqlite") as library:
            edits = library.write([Annotation(path=str(path)) | said for path in copies], overwrite=True)
        assert all(edit.changes for edit in edits)

    def in_place() -> None:
        for path in copies:
            file = mutagen.File(path, easy=True)
            file["genre"] = next(genres)
            file.save()

    note = "ours listens, copies, verifies, records and swaps"
    return Row(f"writing tags, {len(copies)} songs", "mutagen, in place", best_time(ours), best_time(in_place), note)


def run(bench: Bench) -> Iterator[Row]:
    yield from commands(bench)
    yield writing(bench)
