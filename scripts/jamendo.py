"""Train and score configs on MTG-Jamendo (Bogdanov et al. 2019) under its official protocol.

    python -m scripts.jamendo mtg-jamendo-dataset --audio FOLDER --subset top50tags --config default

Each subset is trained on its `train` file, validated on its `validation` file and scored on its `test` file. A tag that
a track lacks is negative. ROC-AUC and PR-AUC are means over the tags, as in the data set's own script.
"""

import argparse
import logging
from pathlib import Path

from collannot_torch.errors import CollannotError
from collannot_torch.evaluation import evaluate, report
from collannot_torch.labels import read_labels

SUBSETS = ("all", "genre", "instrument", "moodtheme", "top50tags")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", type=Path, help="a clone of MTG/mtg-jamendo-dataset")
    songs = parser.add_mutually_exclusive_group(required=True)
    songs.add_argument("--audio", type=Path, help="the folder that holds 00/ to 99/, in either quality")
    songs.add_argument("--features", type=Path, help="an .npz keyed by track id or by relative path")
    parser.add_argument("--subset", nargs="+", choices=SUBSETS, default=SUBSETS)
    parser.add_argument("--split", nargs="+", type=int, default=[0], help="published figures are for split 0")
    parser.add_argument("--config", nargs="+", default=["default"])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--save", type=Path, help="keep each run's results and predictions below this folder")
    arguments = parser.parse_args(argv)

    rows: list[list[report.Cell]] = []
    for subset in arguments.subset:
        stem = "autotagging" if subset == "all" else f"autotagging_{subset}"
        for split in arguments.split:
            folder = arguments.repository / "data" / "splits" / f"split-{split}"
            files = [folder / f"{stem}-{part}.tsv" for part in ("train", "validation", "test")]
            table = read_labels(files, audio_folder=arguments.audio, check_files=arguments.features is None)
            evaluation = evaluate(table, configs=arguments.config, features=arguments.features, overrides=arguments.set)
            for path, error in evaluation.failures.items():
                logging.warning(f"left out {path}: {error}")
            if arguments.save:
                report.save(evaluation, arguments.save / f"{subset}-{split}")
            sizes = len(evaluation.table), len(evaluation.table.vocabulary)
            for name, measures in evaluation.measures.items():
                scores = measures.auc, measures.mean_average_precision, measures.macro_f
                rows.append([subset, name, split, *sizes, *(f"{score:.2f}" for score in scores)])
    print(
        report.markdown(["Subset", "Tagger", "Split", "Test tracks", "Tags", "ROC-AUC", "PR-AUC", "Macro F"], rows, 2)
    )


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        main()
    except CollannotError as error:
        raise SystemExit(str(error)) from None
