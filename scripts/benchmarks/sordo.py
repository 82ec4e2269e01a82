"""Sordo's descriptors against Essentia's MusicExtractor, which runs in an environment of its own."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.timing import Bench, Row, best_time, peer_python
from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.sordo import COLUMNS

CLIPS = 4

MUSIC_EXTRACTOR = """
import sys, timeit
import essentia
essentia.log.infoActive = essentia.log.warningActive = False
from essentia.standard import MusicExtractor

statistics = ["mean", "var", "dmean", "dvar"]
extract = MusicExtractor(lowlevelStats=statistics, rhythmStats=statistics, tonalStats=statistics)
print(min(timeit.repeat(lambda: [extract(path) for path in sys.argv[1:]], number=1, repeat=2)))
"""


def time_music_extractor(paths: list[Path]) -> float:
    """Seconds for the files one after another, without starting Python."""
    command = [peer_python("essentia", ["essentia"]), "-c", MUSIC_EXTRACTOR, *paths]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def run(bench: Bench) -> Iterator[Row]:
    extractor = FeatureExtractor(FeatureSettings(("sordo",)))

    @torch.inference_mode()
    def ours(paths: list[Path]) -> None:
        for path in paths:
            extractor(torch.from_numpy(read_waveform(path))[None])

    # MusicExtractor has one thread, so ours gets one too.
    torch.set_num_threads(1)
    for name, paths in ((f"{CLIPS} mp3 clips of 30 s", bench.clips[:CLIPS]), ("a full song", bench.songs[:1])):
        yield Row(
            f"File to Sordo's descriptors, {name}",
            "Essentia's MusicExtractor",
            best_time(partial(ours, paths)),
            time_music_extractor(paths),
            f"one thread each; our {len(COLUMNS)} values at 16 kHz, its larger set at 44.1 kHz",
        )
    torch.set_num_threads(bench.cores)
