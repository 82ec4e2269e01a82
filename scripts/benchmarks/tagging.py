"""The ready-made models on files that they have not seen, as whole commands and from Python."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.backbone import time_original_tagger
from benchmarks.timing import Bench, Row, best_time, bliss_python, peer_python, python_time
from collannot_torch import Tagger

DECODE = """
import multiprocessing, sys, av

def decode(path):
    resampler = av.AudioResampler("flt", "mono", 16000, frame_size=16000)
    with av.open(path) as file:
        for frame in file.decode(audio=0):
            for block in resampler.resample(frame):
                block.to_ndarray()

with multiprocessing.get_context("fork").Pool(int(sys.argv[1])) as pool:
    pool.map(decode, sys.argv[2:], chunksize=1)
"""

BLISS = """
import concurrent.futures, multiprocessing, sys, bliss_audio

def analyse(path):
    return bliss_audio.Song(path).analysis

with concurrent.futures.ProcessPoolExecutor(int(sys.argv[1]), multiprocessing.get_context("fork")) as pool:
    list(pool.map(analyse, sys.argv[2:]))
"""

VIBENET = """
import concurrent.futures, sys, vibenet

model = vibenet.load_model()
with concurrent.futures.ThreadPoolExecutor(int(sys.argv[1])) as pool:
    list(pool.map(model.predict, sys.argv[2:]))
"""

TIMES_OVER = 3
"""The songs are listed this many times, each with another start, to make a library of about five hours."""


def library_of(bench: Bench) -> list[Path]:
    """Copies that lack their first packets, which makes each a song of its own."""
    copies = []
    for cut in range(TIMES_OVER):
        for song in bench.songs:
            copies.append(bench.scratch / f"{cut} {song.name}")
            subprocess.run(["ffmpeg", "-v", "error", "-i", song, "-ss", str(cut), "-c", "copy", copies[-1]], check=True)
    return copies


def library_peers(bench: Bench, files: list[Path]) -> Iterator[tuple[str, float]]:
    """The wheel of bliss-audio 0.2.0 crashes on processors without AVX-512."""
    bliss = "0.2.0" if torch.backends.cpu.get_cpu_capability() == "AVX512" else "0.1.11"
    for name, python, program in (
        (f"bliss-audio {bliss}", bliss_python(bliss), BLISS),
        ("vibenet 0.1.0", peer_python("vibenet", ["vibenet==0.1.0"]), VIBENET),
    ):
        command = [python, "-c", program, str(bench.cores), *files]
        yield name, best_time(partial(subprocess.run, command, check=True, capture_output=True), 2)


def at_once(bench: Bench, count: int) -> float:
    """The time until all of `count` commands have tagged the songs, each into an index of its own."""

    def tag(number: int) -> None:
        index = bench.scratch / "index" / f"{number}.sqlite"
        python_time("-m", "collannot_torch", "tag", *bench.songs, "--index", index, repeats=1)

    with ThreadPoolExecutor(count) as threads:
        return unseen_time(bench, lambda: list(threads.map(tag, range(count))), repeats=1)


def unseen_time(bench: Bench, work: Callable[[], object], repeats: int = 2) -> float:
    """Neither the cache nor the index knows the files, but both are written as usual."""
    index = bench.scratch / "index" / "index.sqlite"

    def anew() -> None:
        for folder in (bench.scratch / "features", index.parent):
            shutil.rmtree(folder, ignore_errors=True)
        work()

    with patch.dict(os.environ, COLLANNOT_CACHE=str(bench.scratch), COLLANNOT_INDEX=str(index)):
        return best_time(anew, repeats)


def run(bench: Bench) -> Iterator[Row]:
    def command(model: str, files: list[Path], repeats: int = 2) -> float:
        arguments = ("-m", "collannot_torch", "tag", *files, "--model", model)
        return unseen_time(bench, partial(python_time, *arguments, repeats=1), repeats)

    def api(model: str, files: list[Path]) -> float:
        return unseen_time(bench, partial(Tagger.load(model, "cpu").tag, files))

    peer, seconds = "`import torch`", python_time("-c", "import torch", repeats=6)
    for model in ("default", "fast"):
        yield Row(f"`tag --model {model}`, one clip, cold", peer, command(model, bench.clips[:1], repeats=6), seconds)
    yield Row("`--help`", peer, python_time("-m", "collannot_torch", "--help"), seconds)

    files = library_of(bench)
    times = {model: command(model, files) for model in ("default", "fast")}
    for peer, seconds in library_peers(bench, files):
        for model, ours in times.items():
            yield Row(f"`tag --model {model}`, {len(files)} full songs", peer, ours, seconds)
    yield Row("`tag`, two commands at once", "one alone", at_once(bench, 2), at_once(bench, 1))

    for kind, files in (("full songs", bench.songs), ("clips", bench.clips)):
        what = f"{len(files)} {kind}"
        peer, seconds = "decoding and resampling alone", python_time("-c", DECODE, str(bench.cores), *files, repeats=2)
        yield Row(f"`tag --model fast`, {what}", peer, command("fast", files), seconds)
        yield Row(f"`Tagger.tag`, `fast`, {what}", peer, api("fast", files), seconds)
        peer, seconds = "musicnn's `top_tags`, one network", time_original_tagger(files)
        yield Row(f"`tag`, {what}", peer, command("default", files), seconds)
        yield Row(f"`Tagger.tag`, `default`, {what}", peer, api("default", files), seconds)
