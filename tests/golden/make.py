"""Write a tiny model of each kind in the current format, with its inputs and outputs: `python -m tests.golden.make`.

Run it once for a new format. The folders of released formats stay as they are, for every later release to open.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from collannot_torch import Tagger, training
from collannot_torch.config import load_config
from collannot_torch.labels import read_labels
from collannot_torch.models.header import FORMAT_VERSION
from tests.material import GENRES, made_up_features, made_up_song, write_table

RECIPES = {
    "gmm": ("duan-collective-gmm", "gmm.components=2", "gmm.covariance=full"),
    "crf": ("duan-collective-crf", "gmm.components=2", "crf.feature_edges=true"),
    "knn": ("sordo-hybrid", "knn.neighbours=5"),
    "kernel": ("fast",),
    "end-to-end": ("end-to-end", "end_to_end.epochs=2"),
}
AUDIO_RECIPE = ("fast", "kernel.linear=true", "features.sets=[duan, sordo, texture]")


def make(output: Path, recipe: tuple[str, ...], labels: Path, features: Path | None, songs: Path) -> None:
    config = load_config(recipe[0], recipe[1:])
    training.train(training.load_songs(read_labels(labels), config.features, features), config).save(output)
    said = [{"labels": song["labels"], "scores": song["scores"]} for song in Tagger.load(output).tag(songs)]
    lines = (json.dumps({"input": songs.name, **song}) + "\n" for song in said)
    output.with_suffix(".jsonl").write_text("".join(lines))


def main(folder: Path, scratch: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows, arrays = made_up_features(60)
    np.savez(scratch / "training.npz", **arrays)
    np.savez(folder / "songs.npz", **made_up_features(4, seed=1)[1])
    labels = write_table(scratch / "features.csv", rows)
    for name, recipe in RECIPES.items():
        make(folder / f"{name}.safetensors", recipe, labels, scratch / "training.npz", folder / "songs.npz")

    rows = [
        {"path": made_up_song(scratch / f"{seed}.flac", seed), "genre": GENRES[seed % 3], "mood": "ab"[seed % 2]}
        for seed in range(18)
    ]
    song = Path(made_up_song(folder / "song.flac", 19))
    make(folder / "audio.safetensors", AUDIO_RECIPE, write_table(scratch / "audio.csv", rows), None, song)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(__file__).with_name(f"format-{FORMAT_VERSION}"), Path(name))
