"""Score the beat tracker on the annotated GTZAN clips. Needs the `dev` extra.

The tracker's settings were chosen on fold 0, so fold 1 is the estimate for other music.
"""

import argparse
import csv
import json
import os
from collections import defaultdict
from pathlib import Path

import mir_eval
import numpy as np
import torch

from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import separate

TEMPO_TOLERANCE = 0.04
FORGIVEN_FACTORS = (1, 2, 3, 1 / 2, 1 / 3)


def score(times: np.ndarray, bpm: float, true_times: np.ndarray, true_bpm: float) -> tuple[float, bool, bool]:
    """Beat F-measure after the first 5 s, and whether the tempo is right (Acc1) or a whole factor off (Acc2)."""
    close = [abs(bpm / (factor * true_bpm) - 1) <= TEMPO_TOLERANCE for factor in FORGIVEN_FACTORS]
    trim = mir_eval.beat.trim_beats
    return mir_eval.beat.f_measure(trim(true_times), trim(times)), close[0], any(close)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("COLLANNOT_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the research data sets")
    folder = parser.parse_args().data / "gtzan"

    beats = json.loads((folder / "beats.json").read_text(encoding="utf-8"))
    extractor = FeatureExtractor(FeatureSettings(sets=()))
    folds = defaultdict(list)
    for clip in csv.DictReader((folder / "annotations.csv").read_text(encoding="utf-8").splitlines()):
        (song,) = separate(extractor(torch.from_numpy(read_waveform(folder / clip["path"]))[None]))
        times, bpm = song["beat_times"][:, 0].numpy(), song["bpm"].item()
        folds[clip["fold"]].append(score(times, bpm, np.array(beats[clip["path"]]), float(clip["bpm"])))

    print("| Fold | Clips | Beat F | Tempo Acc1 | Tempo Acc2 |\n|---|--:|--:|--:|--:|")
    for name, scores in [*sorted(folds.items()), ("all", [clip for fold in folds.values() for clip in fold])]:
        print(f"| {name} | {len(scores)} | {' | '.join(f'{100 * mean:.1f}' for mean in np.mean(scores, axis=0))} |")


if __name__ == "__main__":
    main()
