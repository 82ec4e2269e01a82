"""The ready-made models on files that they have not seen, as whole commands and from Python."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.backbone import time_original_tagger
from benchmarks.timing import Bench, Row, best_time, python_time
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

    for kind, files in (("full songs", bench.songs), ("clips", bench.clips)):
        what = f"{len(files)} {kind}"
        peer, seconds = "decoding and resampling alone", python_time("-c", DECODE, str(bench.cores), *files, repeats=2)
        yield Row(f"`tag --model fast`, {what}", peer, command("fast", files), seconds)
        yield Row(f"`Tagger.tag`, `fast`, {what}", peer, api("fast", files), seconds)
        peer, seconds = "musicnn's `top_tags`, one network", time_original_tagger(files)
        yield Row(f"`tag`, {what}", peer, command("default", files), seconds)
        yield Row(f"`Tagger.tag`, `default`, {what}", peer, api("default", files), seconds)
