"""Our musicnn against the original in TensorFlow, which runs in an environment of its own."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Bench, Row, best_time, peer_python
from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.backbones.musicnn import TAGS, MelPower, compress, load_musicnn
from collannot_torch.features.backbones.musicnn.log_mel import PATCH_FRAMES
from collannot_torch.features.backbones.musicnn.weights import REQUIREMENT

PATCHES = 20

ORIGINAL_NETWORK = """
import sys, timeit
import numpy as np
import tensorflow.compat.v1 as tf
from musicnn import models

model, patches, output = sys.argv[1], np.load(sys.argv[2]), sys.argv[3]
tf.disable_eager_execution()
inputs = tf.placeholder(tf.float32, (None, *patches.shape[1:]))
logits, *_, embedding = models.define_model(inputs, False, model, 50)
session = tf.Session()
tf.train.Saver().restore(session, models.__file__.replace("models.py", model + "/"))

def run(batch_size):
    batches = np.split(patches, len(patches) // batch_size)
    return np.concatenate([session.run([logits, embedding], {inputs: batch})[1] for batch in batches])

embeddings = run(1)
seconds = min(min(timeit.repeat(lambda: run(batch_size), number=1, repeat=2)) for batch_size in (1, 10))
np.savez(output, embeddings=embeddings, seconds=seconds)
"""

ORIGINAL_TAGGER = """
import sys
from musicnn.tagger import top_tags

for song in sys.argv[1:]:
    top_tags(song, model="MSD_musicnn", topN=10)
"""


def original_python() -> Path:
    """From version 1 on, librosa cannot read AAC."""
    return peer_python("musicnn", ["tensorflow-cpu", "tf-keras", "librosa<1"], ["--no-deps", REQUIREMENT])


def run_original(script: str, *arguments: str | Path) -> None:
    command, environment = [original_python(), "-c", script, *arguments], os.environ | {"TF_USE_LEGACY_KERAS": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise RuntimeError(result.stderr)


def time_original_tagger(songs: Sequence[Path]) -> float:
    """Seconds for one process to start and tag the songs with the original's `top_tags` and one of its networks."""
    run_original(ORIGINAL_TAGGER, songs[0])  # On its first run, librosa compiles functions and caches them.
    start = time.perf_counter()
    run_original(ORIGINAL_TAGGER, *songs)
    return time.perf_counter() - start


@torch.inference_mode()
def run(bench: Bench) -> Iterator[Row]:
    power = MelPower()(torch.from_numpy(read_waveform(bench.songs[0])))
    patches = compress(power[: PATCHES * PATCH_FRAMES]).unflatten(0, (PATCHES, PATCH_FRAMES))
    patch_file, result_file = bench.scratch / "patches.npy", bench.scratch / "original.npz"
    np.save(patch_file, patches.numpy())
    for name in TAGS:
        model = f"{name.upper()}_musicnn"
        run_original(ORIGINAL_NETWORK, model, patch_file, result_file)
        network = load_musicnn(name)
        with np.load(result_file) as original:
            difference = abs(network(patches).embedding.numpy() - original["embeddings"]).max()
            peer_seconds = float(original["seconds"])
        yield Row(
            f"Backbone `{model}`, {PATCHES} patches",
            "the original in TensorFlow, graph loaded, at the better of two batch sizes",
            best_time(partial(network, patches)),
            peer_seconds,
            f"float32; embeddings differ by at most {difference:.0e}",
        )
