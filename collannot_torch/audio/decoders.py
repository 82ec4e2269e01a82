"""Decoding in other processes, so that it runs beside the analysis and a hang or a crash costs one file.

They are plain subprocesses: `multiprocessing` would either fork a process that has threads, or import the user's
script, and torch with it, once more in each.
"""

import atexit
import math
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from collannot_torch.errors import AudioError

if TYPE_CHECKING:
    from collannot_torch.audio.recording import Excerpt, Recording

PATIENCE = 120
"""Seconds that a decoder may take over one section, which is normally a matter of milliseconds."""


Job = Callable[[], Generator[Any, None, Any]]
"""What a decoder process is asked to do. It is pickled, and so is all that it yields and returns."""

PROGRAM = "from collannot_torch.audio.decoders import serve; serve()"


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

    def run(self, job: Job, receive: Callable[[Any], object]) -> Any:
        """Hand all that `job` yields to `receive`, and return its result. The process waits while `receive` does."""
        self._busy = True
        try:
            pickle.dump(job, self._requests)
            self._requests.flush()
            while not isinstance(reply := self._next_reply(), StopIteration | AudioError):
                receive(reply)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.process.kill()
            cause = f"hung for {PATIENCE} s" if self._hung else f"crashed with exit status {self.process.wait()}"
            raise AudioError(f"the decoder {cause}") from None
        self._busy = False
        if isinstance(reply, AudioError):
            raise reply
        return reply.value

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._replies.close()
        with suppress(OSError):  # A request that was never taken.
            self._requests.close()

    def _next_reply(self) -> object:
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

    def read(self, recording: "Recording", receive: "Callable[[Excerpt], object]") -> "Recording":
        """Hand each section to `receive`, and return the recording as it is after the last, with its duration."""
        return self._run(partial(_sections, recording), receive)

    def identify(self, path: str | Path) -> bytes:
        """As `identity.identify`."""
        return self._run(partial(_identity, Path(path).absolute()), lambda sign_of_life: None)

    def _run(self, job: Job, receive: Callable[[Any], object]) -> Any:
        with self._turns:
            decoder = self._borrow()
            try:
                return decoder.run(job, receive)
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


def in_order[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], ahead: int, stop: Callable[[], object]
) -> Generator[Result, None, None]:
    """`map` with a thread for each of the next `ahead` items. At the end, `stop` must release those that wait."""
    with ThreadPoolExecutor(ahead, "file") as threads:
        started: deque[Future[Result]] = deque()
        try:
            for item in items:
                started.append(threads.submit(work, item))
                if len(started) == ahead:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            stop()


def allowed_cores(system: Path = Path("/")) -> int:
    """Those in the process's affinity, or fewer under the CPU quota of its control group or of one above it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    groups = []
    with suppress(OSError):
        groups = [Path(line.split(":", 2)[2]) for line in (system / "proc/self/cgroup").read_text().splitlines()]
    for group in {str(above).lstrip("/") for own in groups for above in (own, *own.parents)}:
        newer, older = system / "sys/fs/cgroup" / group, system / "sys/fs/cgroup/cpu" / group
        for files in ([newer / "cpu.max"], [older / "cpu.cfs_quota_us", older / "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def serve() -> None:
    """The program of a decoder process: jobs come on standard input, and their replies go to standard output."""
    # First, since on Windows loading a library hangs while another thread waits on standard input.
    with suppress(ImportError):  # Each file will report it.
        for module in ("recording", "decoding", "identity"):
            import_module(f"collannot_torch.audio.{module}")
    jobs: SimpleQueue[Job] = SimpleQueue()
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
    try:
        while True:
            for reply in _replies(jobs.get()):
                pickle.dump(reply, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
                sys.stdout.buffer.flush()
    finally:
        os._exit(1)  # An orderly exit would abort on the lock that the listener holds.


def _listen(jobs: SimpleQueue[Job]) -> None:
    """Standard input closes when the parent ends, however it ends. This process follows, even if it is stuck."""
    try:
        while True:
            jobs.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _replies(job: Job) -> Generator[object, None, None]:
    try:
        yield StopIteration((yield from job()))
    except AudioError as error:
        yield error
    except Exception as error:
        yield AudioError(f"the decoder failed on it: {type(error).__name__}: {error}")


def _sections(recording: "Recording") -> Generator["Excerpt", None, "Recording"]:
    yield from recording
    return recording


def _identity(path: Path) -> Generator[None, None, bytes]:
    from collannot_torch.audio.identity import hash_audio

    return hash_audio(path)
