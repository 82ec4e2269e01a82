"""Two trainings at once against one, and a table at the limit of labels, as whole commands."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.growth import compared, cost
from benchmarks.timing import Bench, Row, best_time

SONGS, LABELS, LABELS_PER_SONG = 5000, 4902, 8


def train_at_once(copies: int, scratch: Path, *arguments: str | Path) -> None:
    command = [sys.executable, "-m", "collannot_torch", "train", *arguments, "-o"]
    runs = [
        subprocess.Popen([*command, f"{n}.safetensors"], cwd=scratch, stderr=subprocess.DEVNULL) for n in range(copies)
    ]
    if any([run.wait() for run in runs]):  # noqa: C419 (all must have ended)
        raise SystemExit("a training failed")


def many_labels(scratch: Path, count: int, labels: int) -> list[str]:
    """The arguments for a table whose labels follow from random features."""
    random = np.random.default_rng(0)
    songs = random.normal(size=(count, 64)).astype(np.float32)
    best = np.argsort(-songs @ random.normal(size=(64, labels)))[:, :LABELS_PER_SONG]
    rows = (f"s{row},{';'.join(f't{label}' for label in own)}\n" for row, own in enumerate(best))
    (scratch / "many.csv").write_text("id,tags\n" + "".join(rows))
    (scratch / "many.yaml").write_text(f"tags: {{count: [0, 20], labels: {[f't{n}' for n in range(labels)]}}}")
    np.savez(scratch / "many.npz", **{f"s{row}": song for row, song in enumerate(songs)})  # type: ignore[arg-type]
    return ["many.csv", "--features", "many.npz", "--vocabulary", "many.yaml"]


def run(bench: Bench) -> Iterator[Row]:
    cal500 = (bench.data / "cal500" / "labels.csv", "--features", bench.data / "cal500" / "features.npz")
    one, two = (best_time(partial(train_at_once, copies, bench.scratch, *cal500), 2) for copies in (1, 2))
    yield Row("Training `default` on CAL500 twice at once", "once", two, one)
    for songs in (40, SONGS):
        costs = (
            cost(bench, "train", *many_labels(bench.scratch, songs, labels), "-o", "many.safetensors")
            for labels in (LABELS // 10, LABELS)
        )
        yield compared(f"`train`, {LABELS:,} labels on {songs:,} songs", *costs)
