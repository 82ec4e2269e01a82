"""Label clips with madmom's beats and keys. Run it with a Python that has madmom 0.16.1, not with this project's.

    python scripts/tempo_and_key/teacher.py DATA WORK

The networks, filter banks and beat decoder are madmom's own. They are evaluated here for many clips at once, which
gives the answers of `RNNBeatProcessor`, `DBNBeatTrackingProcessor` and `CNNKeyRecognitionProcessor` several times
faster. `--check CLIP` compares the two ways and times madmom's.
"""

# ruff: noqa: B905 (madmom needs Python 3.9, whose zip has no `strict`)

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from madmom.audio.filters import LogarithmicFilterbank
from madmom.audio.signal import Signal
from madmom.features.beats import DBNBeatTrackingProcessor, RNNBeatProcessor
from madmom.features.key import CNNKeyRecognitionProcessor
from madmom.ml.nn import NeuralNetwork
from madmom.ml.nn.layers import ConvolutionalLayer
from madmom.models import BEATS_BLSTM, KEY_CNN
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

RATE = 44_100
SETS = ("gtzan", "ishkur", "4q")
BATCH = 48


def decode(paths: list) -> list:
    """One ffmpeg for all the files, since starting it takes longer than decoding a clip."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["ffmpeg", "-nostdin", "-v", "error", *(word for path in paths for word in ("-i", str(path)))]
        for row in range(len(paths)):
            command += ["-map", f"{row}:a", "-ac", "1", "-ar", str(RATE), "-f", "f32le", f"{folder}/{row}"]
        subprocess.run(command, check=True)
        return [np.fromfile(f"{folder}/{row}", np.float32).clip(-1, 1) for row in range(len(paths))]


def filter_bank(size: int, bands: int, lowest: float, highest: float) -> np.ndarray:
    frequencies = np.fft.rfftfreq(size, 1 / RATE)[:-1]
    return np.asarray(LogarithmicFilterbank(frequencies, num_bands=bands, fmin=lowest, fmax=highest))


def levels(waveform: np.ndarray, hop: int, filters: np.ndarray) -> np.ndarray:
    size, used = 2 * len(filters), filters.nonzero()[0].max() + 1
    frames = sliding_window_view(np.pad(waveform, size // 2), size)[: len(waveform) : hop]
    window = np.hanning(size).astype(np.float32)
    blocks = np.array_split(frames, len(frames) // 32 + 1)
    return np.log10(1 + np.concatenate([abs(fft.rfft(x * window)[:, :used]) @ filters[:used] for x in blocks]))


def lstm(layer, inputs: np.ndarray) -> np.ndarray:
    """One of madmom's peephole layers on `(frames, clips, dims)`."""
    gates = layer.input_gate, layer.forget_gate, layer.cell, layer.output_gate
    weights, recurrent = (np.hstack([getattr(g, name) for g in gates]) for name in ("weights", "recurrent_weights"))
    driven = inputs.reshape(-1, len(weights)) @ weights + np.hstack([gate.bias for gate in gates])
    driven = driven.reshape(*inputs.shape[:2], -1).transpose(0, 2, 1)
    keep, forget, show = (gates[index].peephole_weights[:, None] for index in (0, 1, 3))
    outputs = np.zeros((len(inputs), len(recurrent), inputs.shape[1]), np.float32)
    state = output = outputs[0].copy()
    for frame, drive in enumerate(driven):
        i, f, c, o = (drive + recurrent.T @ output).reshape(4, *state.shape)
        state = np.tanh(c) * sigmoid(i + state * keep) + state * sigmoid(f + state * forget)
        output = outputs[frame] = np.tanh(state) * sigmoid(o + state * show)
    return outputs.transpose(0, 2, 1)


def sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


class Teacher:
    def __init__(self) -> None:
        self.beat_networks = [NeuralNetwork.load(path) for path in BEATS_BLSTM]
        self.beat_filters = [filter_bank(size, 6, 30, 17_000) for size in (1024, 2048, 4096)]
        self.decoder = DBNBeatTrackingProcessor(fps=100)
        self.key_network = NeuralNetwork.load(KEY_CNN[0])
        self.key_filters = filter_bank(8192, 24, 65, 2100)

    def beat_inputs(self, waveform: np.ndarray) -> np.ndarray:
        parts = []
        for filters, lag in zip(self.beat_filters, (1, 1, 2)):
            level = levels(waveform, RATE // 100, filters)
            parts += [level, np.pad(np.maximum(level[lag:] - level[:-lag], 0), ((lag, 0), (0, 0)))]
        return np.hstack(parts)

    def activations(self, waveforms: list) -> list:
        """Each clip's probability of a beat, 100 times a second."""
        clips = [self.beat_inputs(waveform) for waveform in waveforms]
        lengths = np.array([len(clip) for clip in clips])
        inputs = np.stack([np.pad(clip, ((0, lengths.max() - len(clip)), (0, 0))) for clip in clips], 1)
        backwards = (lengths - 1 - np.arange(len(inputs))[:, None]) % len(inputs), np.arange(len(clips))
        total = 0
        for network in self.beat_networks:
            values = inputs
            for layer in network.layers[:-1]:
                directions = lstm(layer.fwd_layer, values), lstm(layer.bwd_layer, values[backwards])[backwards]
                values = np.concatenate(directions, 2)
            total += network.layers[-1].activate(values.reshape(-1, values.shape[2])).reshape(inputs.shape[:2])
        return [total[:length, row] / len(self.beat_networks) for row, length in enumerate(lengths)]

    def keys(self, waveform: np.ndarray) -> np.ndarray:
        """The probabilities of C major to B major, then of C minor to B minor."""
        values = levels(waveform, RATE // 5, self.key_filters)[..., None]
        for layer in self.key_network.layers:
            if isinstance(layer, ConvolutionalLayer):
                windows = sliding_window_view(values, layer.weights.shape[2:], axis=(0, 1))
                sums = np.tensordot(windows, layer.weights[:, :, ::-1, ::-1], ([2, 3, 4], [0, 2, 3]))
                values = layer.activation_fn(sums + layer.bias)
            else:
                values = layer.activate(values).astype(np.float32)
        return np.roll(special.softmax(values).reshape(2, 12), -3, 1).ravel()


def check(teacher: Teacher, path: Path) -> None:
    (waveform,) = decode([path])
    signal, beats, keys = Signal(waveform, RATE), RNNBeatProcessor(), CNNKeyRecognitionProcessor()
    start = time.process_time()
    expected = beats(signal)
    teacher.decoder(expected)
    print(f"madmom's beats: {time.process_time() - start:.2f} core-seconds for {len(waveform) / RATE:.0f} s")
    print("largest difference in beat activations:", abs(teacher.activations([waveform])[0] - expected).max())
    expected = np.roll(keys(signal).reshape(2, 12), -3, 1).ravel()
    print("largest difference in key probabilities:", abs(teacher.keys(waveform) - expected).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the research data sets")
    parser.add_argument("work", type=Path, help="the folder for the labels")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--check", type=Path, metavar="CLIP")
    arguments, teacher = parser.parse_args(), Teacher()
    if arguments.check:
        check(teacher, arguments.check)
        return
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.sets:
        paths, labels = sorted((arguments.data / name / "audio").iterdir(), key=lambda path: path.stat().st_size), {}
        for first in range(0, len(paths), BATCH):
            batch = paths[first : first + BATCH]
            waveforms = decode(batch)
            for path, waveform, activation in zip(batch, waveforms, teacher.activations(waveforms)):
                labels[f"{path.name}/activation"] = activation.astype(np.float16)
                labels[f"{path.name}/beats"] = teacher.decoder(activation)
                labels[f"{path.name}/keys"] = teacher.keys(waveform)
            print(f"{name}: {first + len(batch)} clips, {time.process_time():.0f} core-seconds", flush=True)
        np.savez(arguments.work / f"{name}.teacher.npz", **labels)


if __name__ == "__main__":
    main()
