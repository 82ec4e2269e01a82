"""Change a mono waveform as rooms, microphones and codecs do, and synthesise speech and noise."""

import subprocess
from pathlib import Path

import av
import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve, firwin, firwin2, istft, resample_poly, stft

from collannot_torch.features.settings import SAMPLE_RATE

CODECS = {
    "flac": ("flac", SAMPLE_RATE, (0,)),
    "mp3": ("libmp3lame", 22_050, (24, 32, 48, 64)),
    "m4a": ("aac", 22_050, (32, 48)),
    "opus": ("libopus", 48_000, (20, 24, 24, 32)),
}
"""For each file ending: the encoder, its sample rate, and the kbit/s to draw from."""

SENTENCES = (
    "Good evening, and thank you for joining us.",
    "The harbour stayed closed on Tuesday, because of the storm.",
    "Why would anybody build a bridge there?",
    "Well, I asked my neighbour, and she did not know either.",
    "Chapter seven. The letter arrived long after he had given up hope.",
    "Prices rose by three per cent, which is more than was expected.",
    "No. Honestly, I think that you should try again.",
    "Stir the sauce gently, then leave it for twenty minutes.",
    "We shall come back to that question after a short break.",
    "Most of these animals hunt at night, and sleep through the heat of the day.",
)


def write(path: Path, sound: np.ndarray, chance: Generator) -> None:
    """Encode with the codec that the file's ending names."""
    codec, rate, bit_rates = CODECS[path.suffix[1:]]
    samples = (0.8 * sound / np.abs(sound).max()).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate, layout="mono", bit_rate=1000 * int(chance.choice(bit_rates)))
        file.mux([*stream.encode(frame), *stream.encode(None)])


def level(sound: np.ndarray, decibels: float = 0) -> np.ndarray:
    """The sound at this level relative to a root mean square of 1."""
    return sound * (10 ** (decibels / 20) / (sound.std() + 1e-9))


def cut(sound: np.ndarray, seconds: float, chance: Generator) -> np.ndarray:
    """A random stretch. A sound that is too short is looped."""
    length = int(seconds * SAMPLE_RATE)
    return np.resize(sound[chance.integers(max(1, len(sound) - length)) :], length)


def vary_speed(sound: np.ndarray, percent: int, chance: Generator) -> np.ndarray:
    """Pitch and tempo change together, by up to `percent` either way."""
    return resample_poly(sound, 100, 100 + int(chance.integers(-percent, percent + 1)))


def equalise(sound: np.ndarray, decibels: float, chance: Generator) -> np.ndarray:
    """A smooth random frequency response with this standard deviation."""
    frequencies = (0, 120, 300, 800, 2000, 4500, SAMPLE_RATE / 2)
    gains = 10 ** (chance.normal(0, decibels, len(frequencies)) / 20)
    return fftconvolve(sound, firwin2(511, frequencies, gains, fs=SAMPLE_RATE), "same")


def band_pass(sound: np.ndarray, low: float, high: float) -> np.ndarray:
    return fftconvolve(sound, firwin(511, (low, high), pass_zero=False, fs=SAMPLE_RATE), "same")


def sub_bass(length: int, chance: Generator) -> np.ndarray:
    """Long, slightly overdriven sine notes below 70 Hz, as a TR-808's bass drum plays them."""
    times = np.arange(int(chance.uniform(0.6, 1.3) * SAMPLE_RATE)) / SAMPLE_RATE
    notes = np.sin(2 * np.pi * chance.uniform(38, 68, (4, 1)) * times) * np.exp(-times) * (times[::-1] * 50).clip(max=1)
    return level(np.tanh(2 * np.resize(notes, length)), chance.uniform(-2, 5))


def reverberate(sound: np.ndarray, seconds: float, decibels: float, chance: Generator) -> np.ndarray:
    """Add, at this relative level, a tail that falls by 60 dB in `seconds`."""
    taps = int(seconds * SAMPLE_RATE)
    tail = fftconvolve(sound, chance.normal(size=taps) * np.logspace(0, -3, taps))[: len(sound)]
    return level(sound) + level(tail, decibels)


def voice_alone(sung: np.ndarray, backing: np.ndarray) -> np.ndarray:
    """Subtract a karaoke song's backing track, then mask the coding noise that it leaves behind."""
    mixture, band = stft(np.stack([sung, backing]), nperseg=1024)[2]
    band *= sung @ backing / (backing @ backing)
    voice = mixture - band
    power = np.abs(voice) ** 2
    return istft(voice * power / (power + 0.5 * np.abs(band) ** 2 + 1e-12))[1]


def talk(chance: Generator) -> np.ndarray:
    """A few sentences in one of the voices of ffmpeg's speech synthesiser."""
    voice, text = chance.choice(("awb", "rms", "slt", "slt")), " ".join(chance.choice(SENTENCES, 5, replace=False))
    source = ["-f", "lavfi", "-i", f"flite=voice={voice}:text='{text}'"]
    command = ["ffmpeg", "-v", "error", "-nostdin", *source, "-ar", str(SAMPLE_RATE), "-f", "f32le", "-"]
    return np.frombuffer(subprocess.run(command, check=True, capture_output=True).stdout, np.float32)


def coloured_noise(length: int, chance: Generator) -> np.ndarray:
    """Anything from white to brown."""
    spectrum = np.fft.rfft(chance.normal(size=length))
    slope = (np.fft.rfftfreq(length, 1 / SAMPLE_RATE) + 20) ** -chance.uniform(0, 1.1)
    return level(np.fft.irfft(spectrum * slope, length))


def noise(chance: Generator) -> np.ndarray:
    """Hiss, surf, rain, a hum, a test tone or a sweep."""
    times = np.arange(SAMPLE_RATE * chance.integers(6, 25)) / SAMPLE_RATE
    hiss, hertz = coloured_noise(len(times), chance), 50 * 2 ** chance.uniform(0, 6)
    match chance.integers(7):
        case 0 | 1:
            return hiss
        case 2:
            swells = np.sin(times[:, None] * chance.uniform(0.3, 3, 4) + chance.uniform(0, 6, 4)).sum(1)
            return hiss * np.exp(chance.uniform(0.2, 0.6) * swells)
        case 3:
            drops = chance.exponential(size=len(times)) * (chance.random(len(times)) < 10 ** chance.uniform(-3.5, -2))
            return hiss * (0.05 + fftconvolve(drops, np.logspace(0, -2, chance.integers(50, 900)), "same"))
        case 4:
            mains = 2 * np.pi * chance.choice((50, 60)) * times
            return sum(chance.exponential(1 / n) * np.sin(n * mains) for n in range(1, 12)) + 0.1 * hiss
        case 5:
            return np.sin(2 * np.pi * hertz * times) + level(hiss, chance.uniform(-90, -30))
        case _:
            return np.sin(2 * np.pi * np.geomspace(hertz / 4, 7000, len(times)).cumsum() / SAMPLE_RATE)
