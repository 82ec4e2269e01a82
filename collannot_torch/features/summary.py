"""What is kept of a song for good, and streams as bytes. Importable without torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
import numpy as np

if TYPE_CHECKING:
    from collannot_torch.features.streams import Song

Arrays = dict[str, np.ndarray]
"""One song's streams as NumPy arrays, each `(steps, dims)`."""

PER_BEAT = ("beat_times", "beat_counts")
"""The streams that only serve to list the beats. They are never stored."""

BY_SECTION = ("bpm", "tempo", "tonality", "singing_logit")
"""The streams whose fact is not that of their mean: a song's tempo is one section's, never halfway to its double."""

MOST_VALUES = 1024
"""Of a stream that is kept by section. A longer song keeps sections that are spread evenly over it."""

FINGERPRINT_BYTES = 1536
"""A fingerprint is a time series of whole numbers from -128 to 127, of which this many are kept from the start."""

_DECODER = msgspec.msgpack.Decoder(dict[str, tuple[str, int, memoryview]])


def summarise(song: "Song") -> Arrays:
    """Each stream's mean as its only step, except that `BY_SECTION` and `fingerprint` keep theirs."""
    summary = {}
    for name, steps in song.items():
        values = steps.numpy(force=True)
        if name in BY_SECTION:
            count = min(len(values), max(1, MOST_VALUES // values.shape[1]))
            summary[name] = values[(2 * np.arange(count) + 1) * len(values) // (2 * count)]
        elif name == "fingerprint":
            summary[name] = values[: FINGERPRINT_BYTES // values.shape[1]].astype(np.int8)
        elif name not in PER_BEAT:
            limits = np.finfo(np.float16 if name.startswith("backbone") else np.float32)  # A backbone is wide.
            summary[name] = values.mean(0, np.float64, keepdims=True).clip(limits.min, limits.max).astype(limits.dtype)
    return summary


def pack(streams: Mapping[str, np.ndarray]) -> bytes:
    """A MessagePack map from each stream's name to its NumPy type, its width and its values."""
    return msgspec.msgpack.encode(
        {name: (values.dtype.str, values.shape[1], values.tobytes()) for name, values in streams.items()}
    )


def unpack(data: bytes) -> Arrays:
    """The arrays are read-only views of `data`."""
    return {
        name: np.frombuffer(values, kind).reshape(-1, dims)
        for name, (kind, dims, values) in _DECODER.decode(data).items()
    }
