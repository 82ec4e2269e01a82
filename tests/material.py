"""Made-up songs whose labels can be learnt: as features, and as audio."""

import csv
from pathlib import Path

import numpy as np

from tests.audio.sounds import tune, write

GOLDEN = Path(__file__).with_name("golden") / "format-1"
KINDS = ("gmm", "crf", "knn", "kernel", "end-to-end")
GENRES = ("Jazz", "Pop", "Rock")


def write_table(path: Path, rows: list[dict]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def made_up_features(count: int, seed: int = 0) -> tuple[list[dict], dict[str, np.ndarray]]:
    """A table's rows, and the arrays of an .npz. The mood and the instruments mostly follow the genre."""
    random = np.random.default_rng(seed)
    rows, arrays = [], {}
    for number in range(count):
        genre = number % 3
        calm = random.random() < (0.9, 0.5, 0.1)[genre]
        instruments = [f"i{place}" for place in range(4) if random.random() < (0.8 if place == genre else 0.2)]
        mood, played = "calm" if calm else "wild", ";".join(instruments) or "-"
        rows.append({"id": f"s{number}", "genre": GENRES[genre], "mood": mood, "instrument": played})
        centre = np.array([*np.eye(3)[genre], calm, 0, 0]) + 0.6 * random.normal(size=6)
        beats = centre + random.normal(size=(random.integers(25, 45), 6))
        streams = {
            "beats": beats,
            "bpm": [80 + 30 * genre + 20 * random.random()],
            "mfcc_gaussian": [*beats[:, :2].mean(0), *np.cov(beats[:, :2].T).flatten()],
            "semantic": 1 / (1 + np.exp(-centre[:4])),
        }
        arrays |= {f"s{number}::{name}": np.asarray(values, np.float32) for name, values in streams.items()}
    return rows, arrays


def made_up_song(path: Path, seed: int, seconds: float = 3.0) -> str:
    """Plucked notes over a hiss. Each of three genres has its own speed, and its own amount of hiss."""
    genre, samples = seed % 3, round(16_000 * seconds)
    notes = tune(2 * seconds, (20_000, 16_000, 12_000)[genre], seed)[:samples]
    hiss = np.random.default_rng(seed).normal(size=samples) * 0.01 * (1 + 2 * genre + seed / 10)
    return write(path, notes + hiss)
