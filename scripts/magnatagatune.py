"""Train and score configs on MagnaTagATune (Law et al. 2009) under the protocol that published figures use.

    python -m scripts.magnatagatune annotations_final.csv --audio FOLDER --config default

The 50 commonest tags are scored. Folders 0 to b train, folder c validates, and folders d to f are the test. Some papers
score all clips, and others only those with one of the 50 tags; the two sets of figures cannot be compared.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from collannot_torch.errors import CollannotError
from collannot_torch.evaluation import evaluate, report
from collannot_torch.labels import LabelTable, read_labels

SPLIT_OF_FOLDER = dict.fromkeys("0123456789ab", "train") | {"c": "valid"} | dict.fromkeys("def", "test")


def split_by_folder(table: LabelTable) -> LabelTable:
    """Return the table with the usual split, which follows the folder in each clip's `mp3_path`."""
    folders = [Path(names[-1]).parent.name for names in table.aliases or () if names]
    if len(folders) != len(table) or not SPLIT_OF_FOLDER.keys() >= set(folders):
        raise CollannotError("every clip needs an mp3_path in one of the folders 0 to f")
    return replace(table, splits=np.array([SPLIT_OF_FOLDER[folder] for folder in folders]))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("annotations", type=Path, help="annotations_final.csv")
    parser.add_argument("--audio", type=Path, help="the folder that holds 0/ to f/, if it is not that of the table")
    parser.add_argument("--features", type=Path, help="an .npz keyed by clip id or by relative path")
    parser.add_argument("--split-files", nargs=3, type=Path, default=[], help="published lists of the three parts")
    parser.add_argument("--tagged-only", action="store_true", help="leave out the clips with none of the tags")
    parser.add_argument("--top", type=int, default=50)
    parser.add_argument("--config", nargs="+", default=["default"])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--save", type=Path, help="keep results and predictions in this folder")
    arguments = parser.parse_args(argv)

    files = [arguments.annotations, *arguments.split_files]
    table = read_labels(files, audio_folder=arguments.audio, top=arguments.top, check_files=arguments.features is None)
    if not arguments.split_files:
        table = split_by_folder(table)
    if arguments.tagged_only:
        table = table.subset(table.present.any(1))
    evaluation = evaluate(table, configs=arguments.config, features=arguments.features, overrides=arguments.set)
    for path, error in evaluation.failures.items():
        logging.warning(f"left out {path}: {error}")
    if arguments.save:
        report.save(evaluation, arguments.save)
    print(report.as_tables(evaluation))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        main()
    except CollannotError as error:
        raise SystemExit(str(error)) from None
