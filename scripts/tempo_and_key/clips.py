"""The clips that the pulse and key networks learn from and are scored on, as spectra with their labels."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.facts import KEYS
from collannot_torch.features.loudness import normalise_loudness
from collannot_torch.features.pulse import onset_frames
from collannot_torch.features.sordo.key import KeyScores
from collannot_torch.features.texture import SpectralAnalysis
from scripts.tempo_and_key import synthetic

TABLES = {"gtzan": "annotations.csv", "4q": "labels.csv", "ishkur": "styles.csv"}
HELD_OUT = {"gtzan": "01", "4q": "0", "ishkur": "01", "speech": "1", "synthetic": "1"}
"""The folds that are never trained on. Neither are their artists in other sets."""

SOUNDFONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")


@dataclass
class Clip:
    source: str
    row: dict[str, str]
    """The clip's line in its set's table."""
    frames: Tensor
    notes: Tensor
    fits: Tensor
    """How well the papers' key finder thinks that each key fits."""
    beats: np.ndarray
    """In seconds: madmom's for recorded music. Empty if there is no pulse."""
    clarity: float
    """madmom's mean activation on those beats, or 1 for exact beats."""
    keys: Tensor | None
    """The probabilities of `KEYS`: madmom's for recorded music. All zero if there is no key, and None if it is open."""

    @property
    def genre(self) -> str:
        """Of several, rap and jazz come first, since they say most about the tempo."""
        genres = self.row.get("genre", "").split(";")
        return next((genre for genre in ("Rap", "Jazz") if genre in genres), genres[0])

    @property
    def held_out(self) -> bool:
        return self.row["fold"] in HELD_OUT[self.source]


def table(data: Path, source: str) -> list[dict[str, str]]:
    return list(csv.DictReader((data / source / TABLES[source]).read_text(encoding="utf-8").splitlines()))


def tapped_beats(data: Path) -> dict[str, list[float]]:
    return json.loads((data / "gtzan" / "beats.json").read_text(encoding="utf-8"))


def labelled_audio(
    data: Path, work: Path, source: str, soundfont: Path, only_held_out: bool = False
) -> Iterator[tuple]:
    """Each clip's row, waveform, beats, clarity and keys. Held-out synthetic clips come from another seed."""
    if source == "synthetic":
        count, seed = (100, 1) if only_held_out else (600, 0)
        for waveform, beats, key in synthetic.pieces(count, seed, soundfont):
            keys = None if key is None else (torch.arange(len(KEYS)) == key).float()
            yield {"fold": str(seed)}, waveform, beats, 1.0, keys
    elif source == "speech":
        for index, path in list(enumerate(sorted((data / source / "audio").iterdir())))[:: 3 if only_held_out else 1]:
            yield {"fold": str(int(index % 3 == 0))}, read_waveform(path), np.zeros(0), 1.0, torch.zeros(len(KEYS))
    else:
        teacher = np.load(work / f"{source}.teacher.npz")
        for row in (row for row in table(data, source) if row["fold"] in HELD_OUT[source] or not only_held_out):
            name = Path(row["path"]).name
            activation, beats, keys = (teacher[f"{name}/{part}"] for part in ("activation", "beats", "keys"))
            clarity = float(activation[(100 * beats).round().astype(int)].astype(float).mean()) if len(beats) else 0.0
            yield row, read_waveform(data / source / row["path"]), beats, clarity, torch.from_numpy(keys).float()


@torch.no_grad()
def load(data: Path, work: Path, source: str, soundfont: Path) -> list[Clip]:
    """One set's clips. Their spectra are computed once and kept in `work`."""
    path = work / f"{source}.clips.pt"
    if not path.exists():
        analysis, finder, clips = SpectralAnalysis(), KeyScores(), []
        for row, waveform, *labels in labelled_audio(data, work, source, soundfont):
            lengths = torch.tensor([len(waveform)])
            audio = normalise_loudness(torch.from_numpy(waveform)[None], lengths), lengths
            spectra, fits = analysis(*audio), finder.key(finder.chroma(*audio).strengths).keys[0]
            frames, (count,) = onset_frames(spectra)
            clips.append(Clip(source, row, frames[0, :count].half(), spectra.notes.values[0].half(), fits, *labels))
        torch.save(clips, path)
    return torch.load(path, weights_only=False)


def training_clips(data: Path, clips: list[Clip]) -> list[Clip]:
    held_out = {row["artist"].lower() for name in TABLES for row in table(data, name) if row["fold"] in HELD_OUT[name]}
    return [clip for clip in clips if not clip.held_out and clip.row.get("artist", "?").lower() not in held_out - {"?"}]
