"""Decoding in other processes, so that it runs beside the analysis and a hang or a crash costs one file.

They are plain subprocesses: `multiprocessing` would either fork a process that has threads, or import the user's
script, and torch with it, once more in each.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

from collannot_torch.audio.recording import Excerpt
from collannot_torch.errors import AudioError

PATIENCE = 120
"""Seconds that a decoder may take over one section, which is normally a matter of milliseconds."""

PROGRAM = "from collannot_torch.audio.worker import serve; serve()"


class Decoder:
    """One process, which decodes one file at a time."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent.
        )
        assert self.process.stdin and self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        self._parent = os.getpid()
        self._busy = self._hung = False

    @property
    def ready(self) -> bool:
        return not self._busy and self._parent == os.getpid() and self.process.poll() is None

    def read(self, path: str, section_seconds: float, receive: Callable[[Excerpt], object]) -> float:
        """Hand each section to `receive`, and return the file's duration. The process waits while `receive` does."""
        self._busy = True
        try:
            pickle.dump((Path(path).absolute(), section_seconds), self._requests)
            self._requests.flush()
            while isinstance(reply := self._next_reply(), Excerpt):
                receive(reply)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.process.kill()
            cause = f"hung for {PATIENCE} s" if self._hung else f"crashed with exit status {self.process.wait()}"
            raise AudioError(f"the decoder {cause}") from None
        self._busy = False
        if isinstance(reply, AudioError):
            raise reply
        return reply

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._replies.close()
        with suppress(OSError):  # A request that was never taken.
            self._requests.close()

    def _next_reply(self) -> Excerpt | float | AudioError:
        answered = threading.Event()
        threading.Thread(target=self._watch, args=(answered,), daemon=True).start()
        try:
            return pickle.load(self._replies)
        finally:
            answered.set()

    def _watch(self, answered: threading.Event) -> None:
        # Second by second, so that the time for which the program was suspended does not count.
        if not any(answered.wait(1) for _ in range(PATIENCE)):
            self._hung = True
            self.process.kill()


_idle: list[Decoder] = []
"""Shared by all runs. One stays between them, so that tagging clip after clip starts no process."""

_lock = threading.Lock()


def start_decoder() -> None:
    """Call this before importing torch, and the first file will not wait for its decoder to start."""
    with _lock:
        if not _idle:
            _idle.append(Decoder())


@atexit.register
def stop_idle_decoders(keep: int = 0) -> None:
    with _lock:
        while len(_idle) > keep:
            _idle.pop().close()


class Decoders:
    """Lets any number of threads read files through at most `count` processes, which start when they are needed."""

    def __init__(self, count: int) -> None:
        self._turns = threading.Semaphore(count)
        self._working: set[Decoder] = set()
        self._closed = False

    def read(self, path: str, section_seconds: float, receive: Callable[[Excerpt], object]) -> float:
        """As `Decoder.read`."""
        with self._turns:
            decoder = self._borrow()
            try:
                return decoder.read(path, section_seconds, receive)
            finally:
                self._give_back(decoder)

    def close(self) -> None:
        """Break off the files that are being read."""
        with _lock:
            self._closed = True
            for decoder in self._working:
                decoder.process.kill()
        stop_idle_decoders(keep=1)

    def _borrow(self) -> Decoder:
        with _lock:
            if self._closed:
                raise CancelledError
            while _idle and not _idle[-1].ready:
                _idle.pop().close()
            decoder = _idle.pop() if _idle else Decoder()
            self._working.add(decoder)
            return decoder

    def _give_back(self, decoder: Decoder) -> None:
        with _lock:
            self._working.remove(decoder)
            if decoder.ready and not self._closed:
                _idle.append(decoder)
            else:
                decoder.close()
