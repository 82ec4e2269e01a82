"""Print what it costs to hear 90 s of a long song, as the ready-made `fast` does, in place of all of it."""

import argparse
import csv
import os
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import f1_score, roc_auc_score

from collannot_torch import Tagger
from collannot_torch.audio.recording import WORTH_SKIPPING
from collannot_torch.config import load_config
from collannot_torch.features.streams import Song
from collannot_torch.labels import read_labels
from collannot_torch.training import load_songs, train

SECTIONS, SECTION_SECONDS = 3, 30
LONG = WORTH_SKIPPING * SECTIONS * SECTION_SECONDS
TEMPO = 38
"""The column of CAL500's beat vectors that holds the local tempo in BPM."""


def spread_beats(song: Song) -> Song:
    """The beats that lie in the sections which `fast` would hear."""
    [(name, beats)] = song.items()
    times = (60 / beats[:, TEMPO].clamp_min(30)).cumsum(0)
    centres = (torch.arange(SECTIONS) + 0.5) * times[-1] / SECTIONS
    heard = ((times[:, None] - centres).abs() <= SECTION_SECONDS / 2).any(1)
    return {name: beats[heard] if times[-1] >= LONG else beats}


def score_cal500(folder: Path) -> None:
    """The models learn from whole songs, and read only their means, as the ready-made ones do."""
    corpus = load_songs(read_labels([folder / "labels.csv"]), None, folder / "features.npz")
    with (folder / "labels.csv").open(encoding="utf-8", newline="") as file:
        fold_of = {row["id"]: row["fold"] for row in csv.DictReader(file)}
    folds, truth = np.array([fold_of[song] for song in corpus.table.songs]), corpus.table.present
    scores, chosen = np.zeros((2, *truth.shape)), np.zeros((2, *truth.shape), bool)
    for fold in np.unique(folds):
        tagger = train(corpus.subset(folds != fold), load_config("fast", ["kernel.statistics=mean"]))
        whole = [corpus.songs[row] for row in np.flatnonzero(folds == fold)]
        for side, songs in enumerate((whole, list(map(spread_beats, whole)))):
            scores[side, folds == fold], chosen[side, folds == fold], _ = tagger.predict(songs)
    for side, name in enumerate(("All", "90 s")):
        measures = [f1_score(truth, chosen[side], average=average) for average in ("micro", "macro")]
        figures = (f"{100 * measure:.1f}" for measure in (*measures, roc_auc_score(truth, scores[side])))
        print(f"cal500, {name}: F / macro F / AUC", " / ".join(figures))


def compare_answers(music: list[Path]) -> None:
    """With `beats`, the same model hears everything."""
    tagger = Tagger.load("fast")
    parts = [song for song in tagger.tag(music) if song.get("duration", 0) >= LONG]
    wholes = tagger.tag([song["path"] for song in parts], beats=True)
    pairs = list(zip(parts, wholes, strict=True))
    words = [[{(c, w) for c, own in song["labels"].items() for w in own} for song in pair] for pair in pairs]
    shares = {
        "labels": sum(2 * len(one & other) for one, other in words) / sum(len(a) + len(b) for a, b in words),
        "first genre": np.mean([one["labels"]["genre"][:1] == other["labels"]["genre"][:1] for one, other in pairs]),
        "BPM": np.mean([np.isclose(one.get("bpm", 0), other.get("bpm", 0), rtol=0.04) for one, other in pairs]),
        "key": np.mean([one.get("key") == other.get("key") for one, other in pairs]),
    }
    print(f"The same in {len(pairs)} long songs:", ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("COLLANNOT_DATA")
    parser.add_argument("music", type=Path, nargs="+", help="folders of whole songs")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the research data sets")
    arguments = parser.parse_args()
    score_cal500(arguments.data / "cal500")
    compare_answers(arguments.music)


if __name__ == "__main__":
    main()
