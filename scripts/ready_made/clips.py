"""The clips of the research data sets, each with the words that people gave it."""

import csv
import re
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

FOLDS = 5
TABLES = {
    "4q": "labels.csv",
    "emotify": "labels.csv",
    "gtzan": "annotations.csv",
    "ishkur": "styles.csv",
    "soundtracks": "labels.csv",
    "mir1k": "labels.csv",
}
COLUMNS = dict.fromkeys(("genre", "mood", "emotion", "vocal", "arousal", "valence"), "") | {
    "style": "style.",
    "tags": "tags.",
}
"""The columns that hold words, and what is put before those."""

RATINGS = ("valence", "energy", "tension", "anger", "fear", "happy", "sad", "tender")


@dataclass(frozen=True)
class Clip:
    path: str
    artist: str
    fold: int
    words: frozenset[str]
    """The data set's name and each `set.label`. What a made clip holds is `made.label`."""
    ratings: tuple[tuple[str, float], ...] = ()
    sources: tuple["Clip", ...] = ()
    """The clips that went into a made one."""

    @property
    def original(self) -> "Clip":
        return self.sources[0] if "made.copy" in self.words else self


def read_clips(data: Path) -> list[Clip]:
    clips = []
    for name, table in TABLES.items():
        with (data / name / table).open(encoding="utf-8", newline="") as file:
            clips += [_clip(data / name, row) for row in csv.DictReader(file)]
    for path in sorted((data / "speech" / "audio").iterdir()):
        # The clips of one programme share the start of their name.
        clips.append(_clip(data / "speech", {"path": f"audio/{path.name}", "artist": path.stem[:4]}))
    return clips


def _clip(folder: Path, row: dict[str, str]) -> Clip:
    name, artist = folder.name, _artist_key(row.get("artist") or row.get("group") or row["path"])
    # GTZAN's table has only two folds.
    fold = int(row["fold"]) if "fold" in row and name != "gtzan" else zlib.crc32(artist.encode()) % FOLDS
    ratings = tuple((f"rating.{column}", float(row.pop(column))) for column in RATINGS if name == "soundtracks")
    said = [f"has.{column}" for column in COLUMNS if row.get(column)]
    said += [prefix + word for column, prefix in COLUMNS.items() for word in row.get(column, "").split(";") if word]
    if name == "4q":
        said.append(f"{row['valence']}_{row['arousal']}")
    words = {name, *(f"{name}.{word}" for word in said)} | ({"music"} if name != "speech" else set())
    if name in ("4q", "gtzan"):
        words |= {f"artist.{word}" for word, artists in _artists().items() if artist in artists}
    return Clip(str((folder / row["path"]).resolve()), artist, fold, frozenset(map(as_word, words)), ratings)


def as_word(text: str) -> str:
    return text.casefold().replace(" ", "_")


def _artist_key(name: str) -> str:
    """Only the ASCII letters and digits count, since 4Q's table garbles the others."""
    return re.sub(r"[^a-z0-9]", "", name.lower()) or name


@cache
def _artists() -> dict[str, set[str]]:
    lists = yaml.safe_load(Path(__file__).with_name("artists.yaml").read_bytes())
    return {word: set(map(_artist_key, names.split(";"))) for word, names in lists.items()}
