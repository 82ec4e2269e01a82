"""Time and peak memory of whole commands at ten times the size: of a recording, and of a training set."""

import csv
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import Bench, Row
from collannot_torch.labels import read_labels

MINUTES = 6
EMBEDDING = 400

MEASURE = """
import resource, subprocess, sys, time

start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A small process starts the command, since a child's peak memory counts that of its parent."""


def cost(bench: Bench, *arguments: str | Path) -> tuple[float, float]:
    """Seconds, and the megabytes of the largest process."""
    environment = os.environ | {"COLLANNOT_CACHE_GB": "0", "COLLANNOT_INDEX": str(bench.scratch / "index.sqlite")}
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "collannot_torch", *arguments]
    seconds, kilobytes = subprocess.check_output(command, cwd=bench.scratch, env=environment).split()
    return float(seconds), int(kilobytes) / 1024


def compared(work: str, tenth: tuple[float, float], whole: tuple[float, float]) -> Row:
    return Row(work, "a tenth of it", whole[0], tenth[0], f"peak {whole[1]:,.0f} MB, against {tenth[1]:,.0f} MB")


def recording(bench: Bench, minutes: int) -> Path:
    path = bench.scratch / f"{minutes}.mp3"
    loop = ["-stream_loop", "-1", "-i", bench.clips[0], "-t", str(60 * minutes), "-c", "copy"]
    subprocess.run(["ffmpeg", "-v", "error", *loop, path], check=True)
    return path


def training_set(bench: Bench, every: int) -> tuple[str | Path, ...]:
    """Jamendo's real labels, with generated features in which each label shifts the song in its own direction."""
    with (bench.data / "jamendo" / "labels.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    labels, features = bench.scratch / f"{every}.csv", bench.scratch / f"{every}.npz"
    with labels.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows[::every]])
    table, random = read_labels([labels]), np.random.default_rng(0)
    shifts = 0.1 * random.standard_normal((len(table.vocabulary), EMBEDDING), np.float32)
    vectors = table.present @ shifts + random.standard_normal((len(table), EMBEDDING), np.float32)
    np.savez(features, **dict(zip(table.songs, vectors, strict=True)))
    return labels, "--features", features, "-o", f"{every}.safetensors"


def audio_table(bench: Bench, name: str, every: int) -> Path:
    """Every so many rows of a data set's table."""
    with (bench.data / name / "labels.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    with (table := bench.scratch / f"{name} {every}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [header, *([bench.data.resolve() / name / path, *rest] for path, *rest in rows[::every])]
        )
    return table


def run(bench: Bench) -> Iterator[Row]:
    costs = (cost(bench, "tag", recording(bench, minutes)) for minutes in (MINUTES, 10 * MINUTES))
    yield compared(f"`tag`, one recording of {10 * MINUTES} minutes", *costs)
    costs = (cost(bench, "train", *training_set(bench, every)) for every in (10, 1))
    yield compared(f"`train`, all of `jamendo` with {EMBEDDING} generated features", *costs)
    for name, *options in (("4q",), ("soundtracks",), ("ishkur", "--start", "default")):
        tables = (audio_table(bench, name, every) for every in (10, 1))
        costs = (cost(bench, "train", table, *options, "-o", "audio.safetensors") for table in tables)
        yield compared(f"`{' '.join(['train', *options])}`, the audio of `{name}`", *costs)
    clips = sorted((bench.data / "4q" / "audio").iterdir())
    costs = (cost(bench, "extract", *clips[:count], "--config", "large", "-o", f"{count}.npz") for count in (2, 20))
    yield compared("`extract --config large`, 20 clips", *costs)
