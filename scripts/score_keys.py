"""Score key estimation on the annotated GTZAN clips. Needs the `dev` extra.

The key finder's settings were chosen on fold 0, so fold 1 is the estimate for other music.
Blues is also left out, since nearly all of it is labelled minor whatever its third.
"""

import argparse
import csv
import os
from pathlib import Path

import mir_eval
import numpy as np
import torch

from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.facts import key_name
from collannot_torch.features.settings import FeatureSettings


def summary(scores: np.ndarray) -> str:
    """Table cells: the number of clips, and their weighted score and share of exact keys in percent."""
    return f"{len(scores)} | {100 * scores.mean():.1f} | {100 * (scores == 1).mean():.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("COLLANNOT_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the research data sets")
    folder = parser.parse_args().data / "gtzan"

    extractor = FeatureExtractor(FeatureSettings(("sordo",)))

    def score(clip: dict[str, str]) -> float:
        streams = extractor(torch.from_numpy(read_waveform(folder / clip["path"]))[None])
        return mir_eval.key.weighted_score(clip["key"], key_name(streams["key_scores"].values[0]))

    rows = csv.DictReader((folder / "annotations.csv").read_text(encoding="utf-8").splitlines())
    clips = [clip for clip in rows if clip["key"]]
    scores = np.array([score(clip) for clip in clips])
    folds, genres = (np.array([clip[column] for clip in clips]) for column in ("fold", "genre"))

    print("| Fold | Clips | Weighted | Exact | Clips without blues | Weighted | Exact |\n|---|--:|--:|--:|--:|--:|--:|")
    for name, chosen in [*((fold, folds == fold) for fold in np.unique(folds)), ("all", np.full(len(clips), True))]:
        print(f"| {name} | {summary(scores[chosen])} | {summary(scores[chosen & (genres != 'blues')])} |")


if __name__ == "__main__":
    main()
