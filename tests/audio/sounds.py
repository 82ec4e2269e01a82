"""Audio files for tests."""

from pathlib import Path

import av
import numpy as np

CODECS = {
    ".aiff": "pcm_s16be",
    ".flac": "flac",
    ".m4a": "alac",
    ".mp3": "libmp3lame",
    ".ogg": "flac",
    ".opus": "libopus",
    ".wav": "pcm_f32le",
}


def tune(seconds: float, rate: int = 16_000, seed: int = 0) -> np.ndarray:
    """A plucked note twice a second. It is a formula of time, so one seed is the same sound at every rate."""
    time = np.arange(round(seconds * rate)) / rate
    pitches = np.random.default_rng(seed).integers(110, 660, 1000) * 2
    notes = np.sin(2 * np.pi * pitches[(2 * time).astype(int) % 1000] * time)
    return (0.4 * notes * np.exp(-4 * (time % 0.5))).astype(np.float32)


def write(path: Path, samples: np.ndarray, rate: int = 16_000, codec: str | None = None) -> str:
    """`samples` is `(samples,)` or `(channels, samples)`."""
    channels = np.atleast_2d(samples).astype(np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(channels)]
    frame = av.AudioFrame.from_ndarray(channels.T.reshape(1, -1).copy(), "flt", layout)
    frame.sample_rate, frame.pts = rate, 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w") as container:
        stream = container.add_stream(codec or CODECS[path.suffix], rate, layout=layout)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return str(path)
