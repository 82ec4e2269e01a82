"""Print Tables 2 to 4 of Duan, Lu and Zhang 2008 as Markdown: ours on CAL500 beside the paper's on its own songs."""

import argparse
import os
from pathlib import Path

import numpy as np

from collannot_torch.evaluation import Evaluation, evaluate
from collannot_torch.evaluation.report import as_differences, markdown, triple
from collannot_torch.labels import LabelTable, load_vocabulary, normalised_mutual_information, read_labels, select_pairs

METHODS = {
    "duan-gmm": "Individual GMM",
    "duan-collective-gmm": "Collective GMM",
    "duan-crf": "Individual CRF",
    "duan-collective-crf": "Collective CRF",
}
TABLE_2 = {
    ("production.Live", "production.Studio"): 1.00,
    ("vocal.Female", "vocal.Male"): 0.79,
    ("tonality.Major", "tonality.Minor"): 0.69,
    ("tempo.Fast", "tempo.Moderato"): 0.62,
    ("rhythm.Middle", "rhythm.Strong"): 0.56,
    ("genre.Electronica", "texture.Synthetic"): 0.25,
    ("arousal.Weak", "rhythm.Weak"): 0.24,
    ("instrument.AcousticGuitar", "texture.Acoustic"): 0.23,
    ("instrument.Drum", "rhythm.Weak"): 0.23,
    ("genre.HardRock", "instrument.ElectricGuitar"): 0.19,
}
PAPER_PAIRS = 49
TABLE_3 = {
    "overall": ("60.7 / 61.0 / 60.8", "61.2 / 61.0 / 61.1", "68.0 / 60.5 / 64.0", "68.4 / 61.0 / 64.5"),
    "genre": ("43.4 / 50.9 / 46.9", "44.5 / 50.2 / 47.2", "54.2 / 40.9 / 46.6", "55.4 / 41.8 / 47.7"),
    "instrument": ("54.3 / 53.5 / 53.9", "54.9 / 53.8 / 54.3", "72.8 / 48.4 / 58.1", "72.9 / 48.6 / 58.3"),
    "texture": ("73.2 / 71.8 / 72.5", "74.0 / 71.7 / 72.8", "75.1 / 71.0 / 73.0", "75.2 / 71.0 / 73.1"),
    "vocal": ("76.5 / 71.3 / 73.8", "76.7 / 71.2 / 73.8", "80.6 / 84.3 / 82.4", "80.6 / 85.4 / 82.9"),
    "affective": ("46.8", "47.5", "42.1", "43.1"),
    "arousal": ("56.5", "56.6", "57.0", "58.5"),
    "rhythm": ("63.0", "62.3", "64.0", "64.5"),
    "tempo": ("59.2", "59.4", "63.3", "63.0"),
    "tonality": ("56.9", "57.4", "60.4", "60.1"),
    "production": ("93.0", "93.0", "94.5", "94.6"),
}
TABLE_4 = ("60.9 / 61.4 / 60.9", "61.4 / 61.4 / 61.2", "68.1 / 60.9 / 64.0", "68.5 / 61.3 / 64.4")


def table_2(table: LabelTable) -> str:
    """The paper's ten pairs, then our five strongest across categories."""
    names = table.vocabulary.names
    information = normalised_mutual_information(table.present, table.known)
    selected = np.argwhere(np.triu(select_pairs(table)))
    across = [(a, b) for a, b in selected if table.vocabulary.labels[a][0] != table.vocabulary.labels[b][0]]
    listed = {frozenset(pair) for pair in TABLE_2}
    ours = [(names[a], names[b]) for a, b in sorted(across, key=lambda pair: -information[pair])]
    rows = [
        [
            ", ".join(pair),
            f"{information[tuple(map(names.index, pair))]:.2f}",
            f"{TABLE_2[pair]:.2f}" if pair in TABLE_2 else "-",
        ]
        for pair in [*TABLE_2, *[pair for pair in ours if frozenset(pair) not in listed][:5]]
    ]
    return markdown(["Pair", "Ours", "Paper"], [*rows, ["Pairs above 0.1", str(len(selected)), str(PAPER_PAIRS)]])


def table_3(evaluation: Evaluation) -> str:
    rows = []
    for name, paper in TABLE_3.items():
        ours = (triple(m if name == "overall" else m.by_category[name]) for m in evaluation.measures.values())
        rows += [[name.title(), "ours", *ours], ["", "paper", "-", *paper]]
    return markdown(["Category", "", "Prior", *METHODS.values()], rows, text_columns=2)


def table_4(evaluation: Evaluation) -> str:
    ours = [triple(measures.per_song) for measures in evaluation.measures.values()]
    return markdown(["Method", "Ours", "Paper"], zip(["Prior", *METHODS.values()], ours, ["-", *TABLE_4], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("COLLANNOT_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the folder that holds cal500/")
    parser.add_argument("--split", choices=["folds", "paper"], default="folds", help="paper: train on a random quarter")
    arguments = parser.parse_args()

    folder = arguments.data / "cal500"
    table = read_labels(folder / "labels.csv", load_vocabulary("duan2008"))
    print(f"### Table 2: normalised mutual information\n\n{table_2(table)}\n", flush=True)
    evaluation = evaluate(table, configs=list(METHODS), features=folder / "features.npz", split=arguments.split)
    print(f"### Table 3: precision / recall / F per category, on {evaluation.protocol}\n\n{table_3(evaluation)}\n")
    print(f"### Table 4: precision / recall / F per song\n\n{table_4(evaluation)}\n")
    print(f"### Differences between our results\n\n{as_differences(evaluation)}")


if __name__ == "__main__":
    main()
