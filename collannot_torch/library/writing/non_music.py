"""Speech and noise, to which a model trained on music alone gives a confident genre, tempo and key."""

from pathlib import Path

import numpy as np

from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.settings import SAMPLE_RATE

SECONDS = 60
FRAMES_PER_SECOND = 50
FRAME = SAMPLE_RATE // FRAMES_PER_SECOND
SPEECH_SWING_DB = 7.0
SPEECH_REGULARITY = 0.35
NOISE_SPREAD = 0.65
NOISE_PEAK = 2.0


def non_music_kind(path: Path) -> str | None:
    """`speech` or `noise` if the file's first minute sounds like it."""
    waveform = read_waveform(path, SECONDS)
    seconds = waveform[: len(waveform) // SAMPLE_RATE * SAMPLE_RATE].reshape(-1, SAMPLE_RATE).astype(float)
    power = seconds.var(axis=1)
    frames = seconds[power > 1e-3 * power.max(initial=0)].reshape(-1, FRAMES_PER_SECOND, FRAME)
    if len(frames) < 3:
        return None
    levels = _levels(frames)
    if np.median(levels.std(axis=1)) > SPEECH_SWING_DB and _regularity(levels.ravel()) < SPEECH_REGULARITY:
        return "speech"
    return "noise" if _is_noise(frames.reshape(-1, FRAME)) else None


def _levels(frames: np.ndarray) -> np.ndarray:
    """Decibels `(seconds, frames)`, down to 40 below each second's mean. Speech falls silent between syllables."""
    power = frames.var(axis=2)
    return 10 * np.log10(power + 1e-4 * power.mean(axis=1, keepdims=True))


def _regularity(levels: np.ndarray) -> float:
    """The highest autocorrelation of the rises in level, from 0.2 to 2 s. Music with gaps keeps time."""
    rises = (levels[2:] - levels[:-2]).clip(min=0)
    rises -= rises.mean()
    lags = range(FRAMES_PER_SECOND // 5, 2 * FRAMES_PER_SECOND)
    return max(rises[lag:] @ rises[:-lag] for lag in lags) / (rises @ rises)


def _is_noise(frames: np.ndarray) -> bool:
    """Divided by its smoothed mean spectrum, the power of steady noise of any colour is exponentially distributed.

    It then has no peak, and its log mean exceeds its mean log by Euler's constant, 0.58. Music gives more.
    """
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME))[:, 1:80]) ** 2 + 1e-20
    mean = np.pad(np.log(power.mean(axis=0)), 4, "reflect", reflect_type="odd")
    whitened = power / np.exp(np.convolve(mean, np.ones(9) / 9, "valid"))
    spread = np.log(whitened.mean()) - np.log(whitened).mean()
    return spread < NOISE_SPREAD and whitened.mean(axis=0).max() < NOISE_PEAK
