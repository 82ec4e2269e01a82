"""Songs in the compact form that `page/catalogue.js` reads."""

import os
from array import array
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from collannot_torch.io.text import printable
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.match import Match

SCORE_STEPS = 2**15 - 1


def catalogue(songs: Iterable[Match], vocabulary: Vocabulary) -> dict[str, Any]:
    """A row for each song, and 16 bits for each of its labels: the score, and above it whether the label is chosen."""
    folders: dict[str, int] = {}
    rows: list[list[object]] = []
    scores, chosen = array("f"), array("B")
    for song in songs:
        folder, file = os.path.split(song["path"])
        rows.append([folders.setdefault(folder, len(folders)), quote(os.fsencode(file)), *_facts(song)])
        scores.extend([song["scores"][category][label] for category, label in vocabulary.labels])
        chosen.extend([label in song["labels"][category] for category, label in vocabulary.labels])
    shape = len(rows), len(vocabulary)
    points, axes = principal_plane(np.reshape(scores, shape))
    return {
        "categories": [{"name": category.name, "labels": category.labels} for category in vocabulary.categories],
        "folders": [{"url": folder_url(Path(folder)), "path": printable(folder)} for folder in folders],
        "songs": rows,
        "scores": _words(np.rint(np.asarray(scores) * SCORE_STEPS) + np.asarray(chosen) * float(SCORE_STEPS + 1)),
        "points": _words(np.rint(points * SCORE_STEPS)),
        "axes": [[int(axis.argmin()), int(axis.argmax())] for axis in axes],
    }


def folder_url(folder: Path) -> str:
    return f"{folder.as_uri().removesuffix('/')}/"


def principal_plane(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Songs `(songs, 2)` along the two main axes `(2, labels)` of their scores, each stretched to fill 0 to 1."""
    if len(scores) < 3 or scores.shape[1] < 2:
        return np.full((len(scores), 2), 0.5), np.empty((0, scores.shape[1]))
    centred = scores - scores.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[[-1, -2]]
    points = centred @ axes.T
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    return 0.5 + (points - middle) / np.ptp(points, axis=0).clip(min=0.01), axes


def _facts(song: Match) -> list[object]:
    names = [song.get("title", ""), song.get("artist", ""), song.get("album", "")]
    return [*names, round(song.get("duration", 0)), round(song.get("bpm", 0)), song.get("key", "")]


def _words(values: np.ndarray) -> str:
    return b64encode(values.astype("<u2").tobytes()).decode()
