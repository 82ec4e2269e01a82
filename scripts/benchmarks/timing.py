"""What every benchmark is given and gives back."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from collannot_torch.io.files import cache_folder


@dataclass(frozen=True)
class Bench:
    data: Path
    """The folder of research data sets."""
    songs: list[Path]
    """Full-length songs, in several codecs."""
    clips: list[Path]
    """Stereo mp3 files of 30 s."""
    scratch: Path
    """An empty folder."""
    cores: int
    """The process and its children are confined to this many cores, and both sides may use them all."""


@dataclass(frozen=True)
class Row:
    work: str
    peer: str
    seconds: float
    peer_seconds: float
    note: str = ""


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several wall-clock times, which leaves out warming up and other programs' noise."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def python_time(*arguments: str | Path, repeats: int = 3) -> float:
    return best_time(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), repeats)


def peer_python(name: str, *installs: list[str], python: str = sys.executable) -> Path:
    """The interpreter of an environment for a peer that cannot share ours. Each list is one `pip install`."""
    folder = cache_folder() / "peers" / name
    own = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (folder / "ready").exists():
        if not shutil.which(python):
            raise SystemExit(f"the peer {name} needs {python}, which is not installed")
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        for arguments in installs:
            subprocess.run([own, "-m", "pip", "install", "--quiet", *arguments], check=True)
        (folder / "ready").touch()
    return own


def bliss_python(version: str) -> Path:
    """Version 0.1 has wheels only up to Python 3.12."""
    python = "python3.12" if version.startswith("0.1.") else sys.executable
    return peer_python(f"bliss-audio-{version}", [f"bliss-audio=={version}"], python=python)
