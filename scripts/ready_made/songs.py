"""The training songs of all three data sets, with what people and the teachers say about them."""

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.extraction import FeatureFile, extract
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.sordo.tonal import KEY_SHARPNESS
from collannot_torch.features.streams import Song
from collannot_torch.io.progress import track
from collannot_torch.labels.sheet import column_name, read_sheet
from collannot_torch.labels.vocabulary import folded

from .evidence import QUESTIONS, TAGGED, UNKNOWN, teacher_weights

TABLES = {"4q": "labels.csv", "emotify": "labels.csv", "gtzan": "annotations.csv"}
SLOW_BPM, FAST_BPM = 95, 130


@dataclass(frozen=True)
class Songs:
    """The tensors' first axis is the songs. Answers are `(songs, questions)`, and NaN where there is none."""

    paths: list[str]
    features: list[Song]
    sets: Tensor
    """Places in `TABLES`."""
    artists: Tensor
    people: Tensor
    tags: Tensor
    """Answers by MagnaTagATune's tags, from which nothing is learnt."""
    teacher: Tensor
    """Log-odds."""

    @property
    def targets(self) -> Tensor:
        """People's answers, and else the teacher's probabilities."""
        return torch.where(self.people.isnan(), self.teacher.sigmoid(), self.people)

    def subset(self, rows: Tensor) -> "Songs":
        paths, features = [self.paths[row] for row in rows], [self.features[row] for row in rows]
        tensors = (self.sets, self.artists, self.people, self.tags, self.teacher)
        return Songs(paths, features, *(tensor[rows] for tensor in tensors))


def read_songs(data: Path, settings: FeatureSettings, extracted: Path | None) -> Songs:
    """`extracted` is a folder with an .npz for each data set, which spares analysing the audio."""
    rows = [(name, row) for name, file in TABLES.items() for row in read_rows(data / name / file)]
    paths = [str((data / name / row["path"]).resolve()) for name, row in rows]
    if extracted is None:
        songs = analyse(paths, settings)
    else:
        files = ChainMap(*(dict(FeatureFile(extracted / f"{name}.npz")) for name in TABLES))
        songs = [files[path] for path in paths]
    words = [words_of(name, row) for name, row in rows]
    return Songs(
        paths,
        songs,
        torch.tensor([list(TABLES).index(name) for name, _ in rows]),
        torch.tensor(np.unique([folded(row["artist"]) for _, row in rows], return_inverse=True)[1]),
        torch.tensor([[question.answer(said) for question in QUESTIONS] for said in words]),
        torch.tensor([[question.tag_answer(said) for question in QUESTIONS] for said in words]),
        teach(songs),
    )


def read_rows(path: Path) -> list[dict[str, str]]:
    """`read_labels` would refuse GTZAN's column of tempi, and forget the artists' names."""
    sheet = read_sheet(path)
    rows = [dict(zip(map(column_name, sheet.header or []), row, strict=False)) for row in sheet.rows]
    if not rows:
        raise CollannotError(f"{path} holds no songs")
    for number, row in enumerate(rows):
        if not (row.get("path") and row.get("artist")):
            raise CollannotError(f"{sheet.where(number)}: a song needs a path and an artist")
        if not re.fullmatch(r"(\d+\.?\d*)?", row.get("bpm", "")):
            raise CollannotError(f"{sheet.where(number)}: the tempo {row['bpm']!r} is no number such as 97.5")
    return rows


def analyse(paths: Sequence[str], settings: FeatureSettings) -> list[Song]:
    files = list(track(extract(paths, settings), "Analysing", len(paths)))
    if failed := next((file for file in files if file.error), None):
        raise AudioError(f"{failed.path}: {failed.error}")
    return [file.song for file in files]


def words_of(data_set: str, row: dict[str, str]) -> set[str]:
    """A table's row in the words of `evidence.yaml`."""

    def cell(column: str) -> list[str]:
        return [folded(label) for label in row.get(column, "").split(";") if label.strip()]

    labels = [label for column in ("genre", "arousal", "valence", "emotion") for label in cell(column)]
    labels += [key.split()[-1] for key in cell("key")]
    labels += ["slow" for bpm in cell("bpm") if float(bpm) < SLOW_BPM]
    labels += ["fast" for bpm in cell("bpm") if float(bpm) > FAST_BPM]
    words = {f"{data_set}.{label}" for label in labels} | {f"tag.{tag}" for tag in cell("tags")}
    return words | {word for word, column in ((data_set, "genre"), (TAGGED, "tags")) if cell(column)}


def teach(songs: Sequence[Song]) -> Tensor:
    """`(songs, questions)` log-odds."""
    cuts = torch.tensor([question.cut if question.teacher else UNKNOWN for question in QUESTIONS])
    songs = [song | {"major": _major_probability(song["key_scores"])} for song in songs]
    sums = [
        torch.stack([song[name].mean(0) for song in songs]) @ weights for name, weights in teacher_weights().items()
    ]
    return torch.stack(sums).sum(0) - cuts


def _major_probability(key_scores: Tensor) -> Tensor:
    """`(1, 1)`. The best key's fit is about 1 for each second, which gives the scale."""
    scores = key_scores.sum(0, keepdim=True)
    return (KEY_SHARPNESS * scores / scores.max().clamp(min=1e-6)).softmax(1)[:, :12].sum(1, keepdim=True)
