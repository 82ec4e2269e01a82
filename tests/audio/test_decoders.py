import os
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from collannot_torch.audio import decoders
from collannot_torch.audio.recording import Recording
from collannot_torch.errors import AudioError
from tests.audio.sounds import tune, write

TROUBLE = """
import os, sys, time
from pathlib import Path
from collannot_torch.audio import decoders, decoding
assert "torch" not in sys.modules
decode = decoding.decode

def troubled(stretch, rate):
    path = Path(stretch.path)
    if path.stem == "hang":
        path.touch()
        time.sleep(600)
    if path.stem == "crash":
        os._exit(7)
    return decode(stretch, rate)

decoding.decode = troubled
decoders.serve()
"""


@pytest.fixture
def pool(monkeypatch):
    decoders.stop_idle_decoders()
    monkeypatch.setattr(decoders, "PROGRAM", TROUBLE)
    with closing(decoders.Decoders(1)) as pool:
        yield pool
    decoders.stop_idle_decoders()


def assert_reads(pool, path):
    excerpts = []
    assert pool.read(Recording(path, 2), excerpts.append).duration == 5
    for remote, local in zip(excerpts, Recording(path, 2), strict=True):
        assert remote.start == local.start
        assert np.array_equal(remote.waveform, local.waveform)


def test_a_file_that_fails_crashes_or_hangs_costs_that_file_only(tmp_path, monkeypatch, pool):
    song = write(tmp_path / "song.wav", tune(5))
    for name, cause in [("missing", "No such file"), ("crash", "crashed with exit status 7"), ("hang", "hung")]:
        assert_reads(pool, song)
        with monkeypatch.context() as patch:
            patch.setattr(decoders, "PATIENCE", 1 if name == "hang" else 120)
            with pytest.raises(AudioError, match=cause):
                pool.read(Recording(tmp_path / name, 2), print)
    assert_reads(pool, song)


def test_a_file_that_was_broken_off_leaves_nothing_for_the_next(tmp_path, pool):
    with pytest.raises(ZeroDivisionError):
        pool.read(Recording(write(tmp_path / "other.wav", tune(9, seed=1)), 2), lambda excerpt: 1 / 0)
    assert_reads(pool, write(tmp_path / "song.wav", tune(5)))


def test_a_stuck_decoder_ends_with_its_killed_parent(tmp_path):
    script = f"""
import os, threading, time
from collannot_torch.audio import decoders
decoders.PROGRAM = {TROUBLE!r}
from collannot_torch.audio.recording import Recording
decoders.start_decoder()
[decoder] = decoders._idle
threading.Thread(target=decoders.Decoders(1).read, args=(Recording("hang", 2), print)).start()
while not os.path.exists("hang"):
    time.sleep(0.01)
print(decoder.process.pid, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        decoder = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    with suppress(psutil.NoSuchProcess):
        for _ in range(600):
            if decoder.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.05)
        decoder.kill()
        pytest.fail("the decoder lives on")


def test_a_decoder_loads_its_libraries_before_a_thread_waits_on_standard_input():
    """The other order hangs on Windows."""
    script = """
import sys, threading
from collannot_torch.audio.decoders import serve
threading.Thread.start = lambda thread: sys.exit(0 if {"av", "numpy"} <= sys.modules.keys() else 3)
serve()
"""
    assert subprocess.run([sys.executable, "-c", script], stdin=subprocess.DEVNULL).returncode == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_only_the_cores_of_the_affinity_count():
    original = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original)})
    try:
        assert decoders.allowed_cores() == 1
    finally:
        os.sched_setaffinity(0, original)


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/slurm/job/step", {"slurm/job/cpu.max": "400000 100000", "slurm/job/step/cpu.max": "max 100000"}, 4),
        ("3:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert decoders.allowed_cores(tmp_path) == cores
