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
from collannot_torch.audio import decoding
from collannot_torch.audio import worker
assert "torch" not in sys.modules
decode = decoding.decode

def troubled(path):
    if path.stem == "hang":
        path.touch()
        time.sleep(600)
    if path.stem == "crash":
        os._exit(7)
    return decode(path)

decoding.decode = troubled
worker.serve()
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
    assert pool.read(path, 2, excerpts.append) == 5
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
                pool.read(str(tmp_path / name), 2, print)
    assert_reads(pool, song)


def test_a_file_that_was_broken_off_leaves_nothing_for_the_next(tmp_path, pool):
    with pytest.raises(ZeroDivisionError):
        pool.read(write(tmp_path / "other.wav", tune(9, seed=1)), 2, lambda excerpt: 1 / 0)
    assert_reads(pool, write(tmp_path / "song.wav", tune(5)))


def test_a_stuck_decoder_ends_with_its_killed_parent(tmp_path):
    script = f"""
import os, threading, time
from collannot_torch.audio import decoders
decoders.PROGRAM = {TROUBLE!r}
decoder = decoders.Decoder()
threading.Thread(target=decoder.read, args=("hang", 2, print)).start()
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
