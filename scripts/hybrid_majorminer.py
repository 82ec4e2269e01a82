"""Score Sordo's tagger on his own MajorMiner descriptors, with the Euclidean distance and with the hybrid.

It also shows how to supply the hybrid's four parts from features of your own.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from collannot_torch.evaluation import evaluate
from collannot_torch.labels import read_labels


def write_streams(folder: Path, songs: tuple[str, ...], output: Path) -> None:
    columns = np.array((folder / "columns.txt").read_text().split())
    high_level = np.char.startswith(columns, "highlevel.")
    mfcc_means = np.char.startswith(columns, "lowlevel.mfcc.mean.")
    arrays = {}
    with np.load(folder / "features.npz") as features:
        for song, covariance in zip(songs, np.load(folder / "mfcc_cov.npy"), strict=True):
            values = features[song].ravel()
            arrays[f"{song}::descriptors"] = values[~high_level]
            arrays[f"{song}::semantic"] = values[high_level]
            arrays[f"{song}::mfcc_gaussian"] = np.concatenate([values[mfcc_means], covariance.ravel()])
            arrays[f"{song}::bpm"] = values[columns == "rhythm.bpm"]
    np.savez(output, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("COLLANNOT_DATA"), help="the research data sets")
    data = parser.parse_args().data or parser.error("name the folder of data sets with --data or COLLANNOT_DATA")

    table = read_labels([data / "majorminer" / "labels.csv"])
    with tempfile.TemporaryDirectory() as scratch:
        features = Path(scratch) / "streams.npz"
        write_streams(data / "majorminer", table.songs, features)
        evaluation = evaluate(table, configs=["sordo-knn", "sordo-hybrid"], features=features)
    print("| Config | F | Macro F | AUC |\n|---|--:|--:|--:|")
    for name, measures in evaluation.measures.items():
        print(f"| {name} | {measures.f:.1f} | {measures.macro_f:.1f} | {measures.auc:.1f} |")


if __name__ == "__main__":
    main()
