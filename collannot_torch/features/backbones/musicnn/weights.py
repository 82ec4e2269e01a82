"""The pretrained weights: taken once from their authors' wheel, checked and cached."""

import hashlib
import logging
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from collannot_torch.errors import CollannotError
from collannot_torch.io.files import cache_folder

logger = logging.getLogger(__name__)

REQUIREMENT = "musicnn==0.1.0"
WHEEL = "musicnn-0.1.0-py3-none-any.whl"
WHEEL_VARIABLE = "COLLANNOT_MUSICNN_WHEEL"
WHEEL_SHA256 = "f38a4890c648c1ddbb141c5d96d2b0a8cfcd36746002d896989f7b88beb65cfa"
CHECKPOINT_SHA256 = {
    "msd": "8579734ee6388f799ed0def4bbd0d1fdcbeaf213ef2a9dc860917bd76a303de6",
    "mtt": "041f3935e981a65cea739842d30c188d3a7d2adf4410955c8668eb3de4a5acab",
}


def read_checkpoint(name: str) -> bytes:
    """The data file of a network's TensorFlow checkpoint. A missing or damaged copy in the cache is replaced."""
    folder = cache_folder() / "musicnn"
    try:
        if not _has_hash(folder / name, CHECKPOINT_SHA256[name]):
            _fill_cache(folder)
        return (folder / name).read_bytes()
    except OSError as error:
        raise CollannotError(f"cannot put musicnn's weights in the cache: {error}") from error


def download_wheel(folder: Path) -> Path:
    """Let pip fetch the wheel alone, so that the user's index, proxy and certificates apply. Nothing in it is run."""
    logger.info("Downloading musicnn's pretrained weights (29 MB, only this once)...")
    pip = [
        sys.executable,
        "-P",
        "-m",
        "pip",
        "--disable-pip-version-check",
        "--no-input",
        "--retries=0",
        "--timeout=15",
    ]
    download = ["download", "-vv", "--no-deps", "--only-binary=:all:", "--dest", str(folder), REQUIREMENT]
    result = subprocess.run(pip + download, capture_output=True, text=True, errors="replace")
    if result.returncode:
        # pip says "No matching distribution" whatever went wrong, and gives the cause only among its details.
        causes = re.findall(r"Could not fetch URL \S+ (.*) - skipping", result.stdout)
        errors = re.findall(r"^ERROR: (.*)", result.stderr, re.MULTILINE)
        cause = next(iter(causes + errors), result.stderr.strip())
        raise CollannotError(
            f"cannot download musicnn's weights from pip's package index: {cause}. "
            f"The model and the config `fast` need no download. "
            f"Or run `pip download --no-deps {REQUIREMENT}` elsewhere and set {WHEEL_VARIABLE} to the file."
        )
    return folder / WHEEL


def _fill_cache(folder: Path) -> None:
    """Of several processes that start together, one does the work and the others wait for it."""
    from filelock import FileLock  # Slow to import, and seldom needed.

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        if all(_has_hash(folder / name, sha256) for name, sha256 in CHECKPOINT_SHA256.items()):
            return
        wheel = _local_wheel() or download_wheel(Path(scratch))
        if not _has_hash(wheel, WHEEL_SHA256):
            raise CollannotError(f"{wheel} is damaged or is not {WHEEL}: its SHA-256 should be {WHEEL_SHA256}")
        with zipfile.ZipFile(wheel) as archive:
            for name in CHECKPOINT_SHA256:
                member = f"musicnn/{name.upper()}_musicnn/.data-00000-of-00001"
                Path(archive.extract(member, scratch)).replace(folder / name)


def _local_wheel() -> Path | None:
    if not os.environ.get(WHEEL_VARIABLE):
        return None
    wheel = Path(os.environ[WHEEL_VARIABLE]).expanduser()
    if not wheel.is_file():
        raise CollannotError(f"{WHEEL_VARIABLE} should name the file {WHEEL}, but {wheel} is not a file")
    return wheel


def _has_hash(path: Path, sha256: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256
