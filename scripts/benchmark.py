"""Time each feature beside its peer, in one run and on the same cores. Needs the `dev` extra and ffmpeg."""

import argparse
import os
import pkgutil
import subprocess
import tempfile
from importlib import import_module
from itertools import cycle
from pathlib import Path

import benchmarks
import psutil
from benchmarks.timing import Bench

from collannot_torch.io.files import cache_folder

TOPICS = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "timing"]
CODECS = (".mp3", ".flac", ".m4a", ".ogg")
DEBIAN_MUSIC = "/usr/share/games/wesnoth/1.16/data/core/music"
SONGS, CLIPS = 24, 8
SMALLEST = 2_000_000
"""Bytes. A smaller file is a jingle."""


def encode(source: Path, target: Path, *options: str) -> Path:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_stem("partial")
        command = ["ffmpeg", "-v", "error", "-y", "-i", source, *options, "-vn", "-ac", "2", "-ar", "44100", partial]
        subprocess.run(command, check=True)
        partial.rename(target)
    return target


def prepare(music: Path) -> tuple[list[Path], list[Path]]:
    """Full songs in each codec in turn, and mp3 clips of the first few. Kept in the cache for the next run."""
    sources = sorted(path for path in music.iterdir() if path.suffix in CODECS and path.stat().st_size > SMALLEST)
    folder = cache_folder() / "benchmark"
    songs = [
        encode(path, folder / "songs" / (path.stem + codec)) for path, codec in zip(sources[:SONGS], cycle(CODECS))
    ]
    clips = [encode(path, folder / "clips" / f"{path.stem}.mp3", "-ss", "30", "-t", "30") for path in sources[:CLIPS]]
    return songs, clips


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; all if none is named")
    parser.add_argument("--data", type=Path, default=os.environ.get("COLLANNOT_DATA"), help="the research data sets")
    parser.add_argument("--music", type=Path, default=DEBIAN_MUSIC, help="a folder of full-length songs")
    parser.add_argument("--cores", type=int, default=1)
    arguments = parser.parse_args()

    songs, clips = prepare(arguments.music)
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[: arguments.cores])
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
        os.environ[variable] = str(arguments.cores)

    print("| Work | Peer | Ours (s) | Peer (s) | Peer / ours | Note |\n|---|---|--:|--:|--:|---|")
    for topic in arguments.topics or TOPICS:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(arguments.data, songs, clips, Path(scratch), arguments.cores)
            for row in import_module(f"benchmarks.{topic}").run(bench):
                times = f"{row.seconds:.3g} | {row.peer_seconds:.3g} | {row.peer_seconds / row.seconds:.2f}"
                print(f"| {row.work} | {row.peer} | {times} | {row.note} |", flush=True)


if __name__ == "__main__":
    main()
