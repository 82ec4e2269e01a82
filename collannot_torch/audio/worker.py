"""The program that a decoder process runs: pickled requests come on standard input, replies go to standard output.

A request is the arguments of a `Recording`. The replies are its excerpts, then its duration or an `AudioError`.
"""

import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue

from collannot_torch.audio.recording import Excerpt, Recording
from collannot_torch.errors import AudioError


def serve() -> None:
    requests: SimpleQueue[Recording] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    with suppress(ImportError):  # Each file will report it.
        import_module("collannot_torch.audio.decoding")  # Now, while the parent is busy with its own imports.
    try:
        while True:
            for reply in _replies(requests.get()):
                pickle.dump(reply, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
                sys.stdout.buffer.flush()
    finally:
        os._exit(1)  # An orderly exit would abort on the lock that the listener holds.


def _listen(requests: SimpleQueue[Recording]) -> None:
    """Standard input closes when the parent ends, however it ends. This process follows, even if it is stuck."""
    try:
        while True:
            requests.put(Recording(*pickle.load(sys.stdin.buffer)))
    finally:
        os._exit(0)


def _replies(recording: Recording) -> Iterator[Excerpt | float | AudioError]:
    try:
        yield from recording
        yield recording.duration
    except AudioError as error:
        yield error
    except Exception as error:
        yield AudioError(f"the decoder failed on it: {type(error).__name__}: {error}")
