"""What the finished models say about whole songs that are no training data, and how length and codec move that."""

from collections import Counter
from pathlib import Path

import torch
from torch import Tensor

from collannot_torch.audio.files import find_audio
from collannot_torch.extraction import extract
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.io.progress import track
from collannot_torch.tagger import Tagger

from .card import table
from .evidence import GENRES, VOCABULARY
from .probes import render

EXCERPT_FROM, EXCERPTS = 45, 24


def check_other_music(folders: list[Path], settings: FeatureSettings, taggers: dict[str, Tagger]) -> dict[str, str]:
    """The card's sections `folders` and `shifts`."""
    files = {
        folder.name: [file for file in track(extract(find_audio([folder]), settings), folder.name) if not file.error]
        for folder in folders
    }
    rows = [
        [name, f"`{model}`", *_describe(tagger.predict([file.song for file in found]).chosen)]
        for name, found in files.items()
        for model, tagger in taggers.items()
    ]

    long = [file for found in files.values() for file in found if file.duration > 2 * EXCERPT_FROM + 30]
    long = long[:: max(1, len(long) // EXCERPTS)][:EXCERPTS]
    cuts = [["-ss", str(EXCERPT_FROM), "-t", "30", "-i", file.path, "-vn"] for file in long]
    forms = {
        "Excerpts as 24 kbit/s Opus": render([("opus", [*cut, "-ac", "1", "-b:a", "24k"]) for cut in cuts], settings),
        "The same as FLAC": render([("flac", cut) for cut in cuts], settings),
        "The whole songs": [file.song for file in long],
    }
    shifts = []
    for model, tagger in taggers.items():
        scores = [tagger.predict(songs).scores for songs in forms.values()]
        shifts += [[form, f"`{model}`", *_compare(own, scores[0])] for form, own in zip(forms, scores, strict=True)]
    return {
        "folders": table(["Folder", "Model", "Genres", "Vocal", "Songs"], rows, 4),
        "shifts": table([f"{len(long)} songs", "Model", "Largest shift", "Mean shift", "Best genre"], shifts, 3),
    }


def _describe(chosen: Tensor) -> list[str]:
    said = Counter(VOCABULARY.labels[place] for place in chosen.nonzero()[:, 1]).most_common()
    counts = [[f"{label} {n}" for (of, label), n in said if of == category] for category in ("genre", "vocal")]
    return [*map(", ".join, counts), str(len(chosen))]


def _compare(scores: Tensor, reference: Tensor) -> list[str]:
    shifts = (scores - reference).mean(0)
    largest = int(torch.argmax(shifts.abs()))
    worst = f"{VOCABULARY.names[largest]} {shifts[largest]:+.2f}" if shifts.any() else "–"
    return [worst, f"{shifts.abs().mean():.3f}", f"{scores[:, GENRES].amax(1).mean():.2f}"]
