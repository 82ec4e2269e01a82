"""Hold a model's exported programs against `tag` on real clips, and print how far they differ.

python scripts/check_export.py MODEL FOLDER [--clips 100] [--formats pt2 onnx]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from collannot_torch import Tagger
from collannot_torch.audio.files import find_audio
from collannot_torch.audio.recording import read_waveform
from collannot_torch.models.export import CLIP_SECONDS

BATCH = 3


def load_program(path: Path) -> Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]:
    if path.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(path, options)
        return lambda waveforms, lengths: session.run(None, {"waveforms": waveforms, "lengths": lengths})
    module = torch.export.load(path).module()
    return lambda waveforms, lengths: [part.numpy() for part in module(torch.tensor(waveforms), torch.tensor(lengths))]


def differences(tagger: Tagger, program: Path, clips: Sequence[np.ndarray], songs: Sequence[dict]) -> dict:
    """On how many clips the program gives the labels of `songs`, and its largest error in a score or value."""
    run, same, error = load_program(program), 0, 0.0
    for start in range(0, len(clips), BATCH):
        batch = clips[start : start + BATCH]
        waveforms = np.stack([np.pad(clip, (0, CLIP_SECONDS * tagger.sample_rate - len(clip))) for clip in batch])
        outputs = run(waveforms, np.array([len(clip) for clip in batch]))
        for song, scores, chosen, *values in zip(songs[start : start + BATCH], *outputs, strict=True):
            labels = tagger.vocabulary.labels
            same += chosen.tolist() == [label in song["labels"][category] for category, label in labels]
            error = max(error, *abs(scores - [song["scores"][category][label] for category, label in labels]))
            if "values" in song:
                error = max(error, *abs(values[0] - list(song["values"].values())))
    return {"clips": len(clips), "same labels": same, "largest error": float(error)}


def main(model: str, folder: Path, clips: int, formats: list[str]) -> None:
    tagger = Tagger.load(model, "cpu")
    waveforms = [read_waveform(path, CLIP_SECONDS) for path in islice(find_audio([folder]), clips)]
    songs = tagger.tag(waveforms)
    for ending in formats:
        with tempfile.TemporaryDirectory() as scratch:
            program, start = Path(scratch, f"program.{ending}"), time.process_time()
            tagger.export(program, input="audio")
            exported = time.process_time()
            found = differences(tagger, program, waveforms, songs)
            seconds = {"export s": round(exported - start), "run s": round(time.process_time() - exported)}
            print(json.dumps({"model": Path(model).stem, "format": ending} | found | seconds), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=100)
    parser.add_argument("--formats", nargs="+", default=["pt2", "onnx"])
    main(**vars(parser.parse_args()))
