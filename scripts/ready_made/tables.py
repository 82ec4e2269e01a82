"""Turn the clips' words into a table of soft labels by the rules of `evidence.yaml`."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path

import yaml
from scipy.special import expit

from collannot_torch.features.backbones.musicnn import TAGS
from collannot_torch.features.streams import Song
from collannot_torch.labels import load_vocabulary

from .clips import TABLES, Clip, as_word

VOCABULARY = load_vocabulary("everyday")
COPY_WEIGHT = 0.5
DOUBT = 0.3
"""A teacher whose probability of a singer is this near to a half would only pass on its own doubt."""

SUNG = {"made.sung", "mir1k.male", "mir1k.female"}

Rule = tuple[frozenset[str], float | dict[str, float] | None]


def _read_rules() -> dict[str, list[Rule]]:
    columns = {}
    for category, entry in yaml.safe_load(Path(__file__).with_name("evidence.yaml").read_bytes()).items():
        first, last = entry.pop("first", {}), entry.pop("last", {})
        for label, own in entry.items():
            rules = [(frozenset(words.split()), rule) for part in (first, own, last) for words, rule in part.items()]
            columns[label if category in ("values", "weights") else f"{category}.{label}"] = rules
    return columns


RULES = _read_rules()
"""The rules of each column of the table."""


def targets_of(clip: Clip, features: Mapping[str, Song]) -> dict[str, float]:
    """One row of the table, with NaN for what is unknown."""
    original = clip.original
    words = clip.words | original.words
    if clip is not original:
        words |= {f"{name}.copy" for name in words & set(TABLES)}
    cues = {"bias": 1.0, **dict.fromkeys(words, 1.0), **dict(original.ratings)}
    for network, tags in TAGS.items():
        logits = features[original.path][f"{network}_tags"].mean(0).tolist()
        cues |= {as_word(f"{network}.{tag}"): logit for tag, logit in zip(tags, logits, strict=True)}
    row = {}
    for column, rules in RULES.items():
        target = next((target for wanted, target in rules if wanted & words), None)
        if isinstance(target, dict):
            target = float(expit(sum(weight * cues.get(cue, 0) for cue, weight in target.items())))
        row[column] = math.nan if target is None else target
    row["vocal.Instrumental"] = 0 if words & SUNG else 1 - min(row["vocal.Male"] + row["vocal.Female"], 1)
    if abs(row["vocal.Instrumental"] - 0.5) < DOUBT:
        row |= dict.fromkeys(("vocal.Male", "vocal.Female", "vocal.Instrumental"), math.nan)
    row["weight"] *= 1 if clip is original else COPY_WEIGHT
    return _within_rules(row)


def write_table(path: Path, clips: list[Clip], features: Mapping[str, Song]) -> None:
    """A row's artist is that of its original, so that the trainer leaves them out together."""
    rows = [targets_of(clip, features) for clip in clips]
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "artist", *rows[0]])
        for clip, row in zip(clips, rows, strict=True):
            table.writerow([clip.path, clip.artist, *("" if math.isnan(x) else f"{x:.3f}" for x in row.values())])


def _within_rules(row: dict[str, float]) -> dict[str, float]:
    """A genre is as likely as its styles at least. Of two labels that exclude each other, the less certain yields."""
    for style, genre in VOCABULARY.implies:
        if row[style] > row[genre]:
            row[genre] = row[style]
    for first, second in VOCABULARY.excludes:
        if row[first] == row[second] == 1:
            row[first] = row[second] = 0.49
        elif row[first] + row[second] > 1:
            weaker, stronger = sorted((first, second), key=row.__getitem__)
            row[weaker] = 1 - row[stronger]
    return row
