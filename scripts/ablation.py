"""Print what each part of `default` earns: the cross-validated change when it is taken out, with a 95% interval."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from collannot_torch.config import KernelSettings, load_config
from collannot_torch.evaluation import evaluate

MSD, MTT = ([f"{network}_embedding", f"{network}_tags"] for network in ("msd", "mtt"))
TEXTURE = [f"texture_{name}" for name in ("dependencies", "harmony", "intervals", "levels", "partials", "rhythm")]
PAPERS = ["beats", "descriptors", "mfcc_gaussian"]
IGNORED = {"emotify": ["tags"]}
"""They describe other excerpts, and the MTT network was trained on them."""
MEASURES = {"f": "F", "macro_f": "Macro F", "auc": "AUC"}


def streams(names: list[str]) -> str:
    return f"streams={json.dumps(names)}"


def statistics(*left_out: str) -> str:
    return f"kernel.statistics={json.dumps([name for name in KernelSettings.statistics if name not in left_out])}"


CHANGES = {
    "4q": {
        "No backbone, which is `fast`": streams(TEXTURE),
        "No MSD network": streams(MTT + TEXTURE),
        "No MTT network": streams(MSD + TEXTURE),
        "No texture": streams(MSD + MTT),
        "With both papers' features": streams(PAPERS + MSD + MTT + TEXTURE),
        "Linear kernel": "kernel.linear=true",
        "No couplings": "collective=false",
        "MAP in place of expected F": "decision=map",
    },
    "emotify": {"No MTT network": streams(MSD + TEXTURE), "No texture": streams(MSD + MTT)},
    "cal500": {
        "Mean alone": "kernel.statistics=mean",
        "No change or repetition": statistics("change", "repetition"),
        "No covariance": statistics("covariance"),
        "Linear kernel": "kernel.linear=true",
        "No couplings": "collective=false",
        "MAP in place of expected F": "decision=map",
    },
    "majorminer": {"Linear kernel": "kernel.linear=true", "No couplings": "collective=false"},
}


def write_config(path: Path, *overrides: str) -> str:
    path.write_text(json.dumps(asdict(load_config("default", overrides))), encoding="utf-8")
    return str(path)


def features_of(data_set: Path, folder: Path) -> Path:
    """The set's own features, or else all that any change needs, extracted once."""
    if (data_set / "features.npz").exists():
        return data_set / "features.npz"
    features = folder / f"{data_set.name}.npz"
    if not features.exists():
        config = write_config(folder / "all.yaml", "features.sets=[duan, sordo, texture, musicnn]")
        command = ["extract", data_set / "audio", "--config", config, "-o", features]
        subprocess.run([sys.executable, "-m", "collannot_torch", *command], check=True)
    return features


def print_table(data_set: Path, features: Path, scratch: Path) -> None:
    usual = [streams(MSD + MTT + TEXTURE)] if (data_set / "audio").is_dir() else []
    default = write_config(scratch / "default.yaml", *usual)
    changes = {
        write_config(scratch / f"{number}.yaml", *usual, override): name
        for number, (name, override) in enumerate(CHANGES[data_set.name].items())
    }
    ignored = IGNORED.get(data_set.name, [])
    evaluation = evaluate(data_set / "labels.csv", configs=[default, *changes], features=features, ignore=ignored)
    figures = (f"{getattr(evaluation.measures[default], measure):.1f}" for measure in MEASURES)
    print(f"\n| `{data_set.name}` | {' | '.join(MEASURES.values())} |\n|---|--:|--:|--:|")
    print(f"| `default` | {' | '.join(figures)} |")
    for found in evaluation.differences:
        if found.baseline == default:
            intervals = (found.intervals[measure] for measure in MEASURES)
            cells = (f"{each.difference:+.1f} [{each.low:+.1f}, {each.high:+.1f}]" for each in intervals)
            print(f"| {changes[found.tagger]} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(CHANGES), help=f"any of {', '.join(CHANGES)}")
    parser.add_argument("--data", type=Path, default=os.environ.get("COLLANNOT_DATA"), help="the research data sets")
    parser.add_argument("--extracted", type=Path, help="a folder that keeps the features for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.sets:
            features = features_of(arguments.data / name, arguments.extracted or Path(scratch))
            print_table(arguments.data / name, features, Path(scratch))


if __name__ == "__main__":
    main()
