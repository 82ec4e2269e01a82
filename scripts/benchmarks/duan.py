"""Duan's beat vectors against the same 102 values written with librosa and numpy."""

from collections.abc import Callable, Iterator
from functools import partial

import librosa
import numpy as np
import torch
from scipy.ndimage import maximum_filter1d

from benchmarks.timing import Bench, Row, best_time
from collannot_torch.audio.recording import read_waveform
from collannot_torch.features import rhythm, timbre
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.loudness import TARGET_RMS
from collannot_torch.features.onsets import BANDS, HOP, ONSET_RATE, SIZE
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings

SONGS = 4
OCTAVE_STARTS = [band.start for band in timbre.OCTAVES]


def librosa_timbre(power: np.ndarray) -> np.ndarray:
    """`(bins, frames)` to `(47, frames)`."""
    magnitude = np.sqrt(power)
    mel = librosa.feature.melspectrogram(S=power, sr=SAMPLE_RATE, n_mels=timbre.MEL_BANDS)
    brightness = librosa.feature.spectral_centroid(S=magnitude, sr=SAMPLE_RATE)
    peaks, valleys, energies = (
        np.stack([reduce(power[band], axis=0) for band in timbre.OCTAVES]) for reduce in (np.max, np.min, np.sum)
    )
    changes = np.add.reduceat(np.diff(magnitude, prepend=magnitude[:, :1]) ** 2, OCTAVE_STARTS) + timbre.FLOOR
    rows = [
        librosa.feature.mfcc(S=np.log(mel), n_mfcc=timbre.MFCCS),
        brightness,
        librosa.feature.spectral_bandwidth(S=magnitude, sr=SAMPLE_RATE, centroid=brightness),
        librosa.feature.spectral_rolloff(S=power, sr=SAMPLE_RATE, roll_percent=timbre.ROLLOFF),
        np.log(changes.sum(0)),
        np.log(peaks),
        np.log(valleys),
        np.log(peaks / valleys),
        np.sqrt(energies / energies.sum(0)),
        np.log(changes / energies),
    ]
    return np.vstack(rows, dtype=np.float32)


def librosa_rhythm(curve: np.ndarray, power: np.ndarray, beats: np.ndarray) -> np.ndarray:
    """`(8, beats)`. Like ours, it describes one window per second and not one per beat."""
    levels = np.log([power[band].mean(0) for band in rhythm.DRUM_BANDS])
    rises = np.pad(np.maximum(levels[:, 2:] - levels[:, :-2], 0), ((0, 0), (2, 0)))
    least, greatest, amplitudes = rises.min(0), rises.max(0), np.exp(levels.mean(0) / 2)
    onsets, hits = (
        (values == maximum_filter1d(values, 2 * rhythm.PEAK_REACH + 1)) & (values > threshold)
        for values, threshold in ((curve, curve.mean()), (least, rhythm.DRUM_RISE))
    )
    reach = rhythm.WINDOW_SECONDS * ONSET_RATE // 2
    rows = []
    for centre in range(0, len(curve) + ONSET_RATE, ONSET_RATE):
        window = slice(max(centre - reach, 0), centre + reach)
        products = librosa.autocorrelate(curve[window], max_size=rhythm.LONGEST_LAG)
        correlation = (products[rhythm.SHORTEST_LAG :] / (products[0] + rhythm.EPSILON)).reshape(-1, ONSET_RATE // 2)
        peak, valley = correlation.max(1).mean(), correlation.min(1).mean()
        near = beats[np.abs(beats - centre) <= reach]
        rows.append(
            [
                60 * ONSET_RATE * (len(near) - 1) / np.ptp(near) if len(near) > 1 else 0,
                ONSET_RATE * onsets[window].mean(),
                peak,
                np.log((peak + rhythm.CORRELATION_FLOOR) / (valley + rhythm.CORRELATION_FLOOR)),
                curve[window] @ onsets[window] / (onsets[window].sum() + 1),
                ONSET_RATE * hits[window].mean(),
                amplitudes[window] @ hits[window] / (hits[window].sum() + 1),
                least[window].sum() / (greatest[window].sum() + 1),
            ]
        )
    return np.array(rows)[np.round(beats / ONSET_RATE).astype(int)].T


def librosa_beat_vectors(waveform: np.ndarray) -> np.ndarray:
    """`(beats, 102)`, all from one STFT."""
    waveform = (waveform - waveform.mean()) * (TARGET_RMS / waveform.std())
    power = np.abs(librosa.stft(waveform, n_fft=SIZE, hop_length=HOP)) ** 2 + timbre.FLOOR
    mel = librosa.feature.melspectrogram(S=power, sr=SAMPLE_RATE, n_mels=BANDS)
    curve = librosa.onset.onset_strength(S=librosa.power_to_db(mel), n_fft=SIZE, hop_length=HOP)
    _, beats = librosa.beat.beat_track(onset_envelope=curve, sr=SAMPLE_RATE, hop_length=HOP)
    frames = librosa_timbre(power)
    sizes = np.diff(beats, append=frames.shape[1])
    means, squares = (np.add.reduceat(values, beats, axis=1) / sizes for values in (frames, frames**2))
    return np.vstack([means, np.sqrt(np.maximum(squares - means**2, 0)), librosa_rhythm(curve, power, beats)]).T


def each(work: Callable[[np.ndarray], object], waveforms: list[np.ndarray]) -> None:
    for waveform in waveforms:
        work(waveform)


def run(bench: Bench) -> Iterator[Row]:
    extractor = FeatureExtractor(FeatureSettings(("duan",)))

    @torch.inference_mode()
    def ours(waveform: np.ndarray) -> torch.Tensor:
        return extractor(torch.from_numpy(waveform)[None])["beats"].values[0]

    for name, paths in (("30 s mp3 clips", bench.clips), ("full songs", bench.songs[:SONGS])):
        waveforms = [read_waveform(path) for path in paths]
        yield Row(
            f"Waveform to Duan's beat vectors, {name}",
            "librosa",
            best_time(partial(each, ours, waveforms)),
            best_time(partial(each, librosa_beat_vectors, waveforms), repeats=2),
            f"{len(paths)} files, one at a time",
        )
    decoding = best_time(lambda: [read_waveform(path) for path in bench.clips])
    yield Row(
        "File to Duan's beat vectors, 30 s mp3 clips",
        "librosa",
        best_time(lambda: [ours(read_waveform(path)) for path in bench.clips]),
        best_time(lambda: [librosa_beat_vectors(librosa.load(path, sr=SAMPLE_RATE)[0]) for path in bench.clips]),
        f"our decoding and resampling alone take {decoding:.3g} s",
    )
