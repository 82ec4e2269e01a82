"""Print the tables of docs/tempo-and-key.md, from audio that the networks were not trained on. Needs the `dev` extra.

    python -m scripts.tempo_and_key.score DATA WORK

WORK holds the labels that `teacher.py` wrote.
"""

import argparse
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import mir_eval
import numpy as np
import torch

from collannot_torch.features import facts
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import separate
from scripts.tempo_and_key.clips import HELD_OUT, SOUNDFONT, labelled_audio, tapped_beats

LEARNT, PAPERS, MADMOM = "`pulse`, `tonality`", "The papers' tracker, `key`", "madmom"
TEMPO_EDGES = (90, 130)


class Answer(NamedTuple):
    bpm: float
    beats: np.ndarray
    key: int
    minor: float = np.nan
    ranges: Sequence[float] = ()


Scored = tuple[dict[str, str], dict[str, Answer]]
"""A clip's row and each method's answer. For synthetic clips and speech, madmom's place holds the truth."""


def answer(extractor: FeatureExtractor, waveform: np.ndarray) -> Answer:
    streams = extractor(torch.from_numpy(waveform)[None])
    bpm, key = (fact.item() for fact in facts.song_facts(streams))
    beats = np.array(facts.song_beats(separate(streams)[0], bpm))
    if "tempo" not in streams:
        return Answer(bpm, beats, key)
    ranges = facts.tempo_probabilities(streams, TEMPO_EDGES)[0].tolist()
    return Answer(bpm, beats, key, facts.minor_probability(streams).item(), ranges)


def bpm_of(beats: np.ndarray) -> float:
    """From the mean of the intervals within 10% of the median."""
    intervals = np.sort(np.diff(beats))
    return 60 / intervals[abs(intervals / intervals[len(intervals) // 2] - 1) < 0.1].mean() if len(intervals) else 0.0


def calibration_error(chances: Iterable[float], outcomes: Iterable[bool]) -> float:
    """The expected calibration error over five bins of equal width."""
    chance, outcome = np.array(list(chances)), np.array(list(outcomes))
    return abs(np.bincount((5 * chance).astype(int).clip(max=4), chance - outcome)).sum() / len(chance)


def print_table(header: str, rows: Iterable[Sequence[object]]) -> None:
    """Fractions are printed as percentages."""
    print(f"\n| {header} |\n|---|{'--:|' * header.count('|')}")
    for row in rows:
        print("|", " | ".join(f"{100 * cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row), "|")


def against_people(clips: list[Scored], tapped: dict[str, list[float]]) -> None:
    def scores(method: str, folds: str) -> list[float]:
        rhythm, keys, trim = [], [], mir_eval.beat.trim_beats
        for row, said in ((row, answers[method]) for row, answers in clips if row["fold"] in folds):
            close = [abs(said.bpm / (factor * float(row["bpm"])) - 1) <= 0.04 for factor in (1, 2, 3, 1 / 2, 1 / 3)]
            f = mir_eval.beat.f_measure(trim(np.array(tapped[row["path"]])), trim(said.beats))
            rhythm.append((f, close[0], any(close)))
            if row["key"]:
                score = mir_eval.key.weighted_score(row["key"], facts.KEYS[said.key]) if said.key >= 0 else 0
                keys.append((score, row["genre"] != "blues"))
        return [*np.mean(rhythm, 0), np.mean([score for score, kept in keys if kept]), np.mean(keys, 0)[0]]

    folds = {"0": "0", "1": "1", "Both": "01"}
    rows = ([method, name, *scores(method, folds[name])] for method in (LEARNT, PAPERS, MADMOM) for name in folds)
    print_table("Method | Fold | Beat F | Acc1 | Acc2 | Key without blues | Key", rows)

    said = [(row, answers[LEARNT]) for row, answers in clips]
    ranges = [
        (chance, place == np.digitize(float(row["bpm"]), TEMPO_EDGES))
        for row, ours in said
        for place, chance in enumerate(ours.ranges)
    ]
    modes = [(ours.minor, row["key"].endswith("minor")) for row, ours in said if row["key"] and row["genre"] != "blues"]
    errors = (calibration_error(*zip(*pairs, strict=True)) for pairs in (ranges, modes))
    print("\nExpected calibration error of the tempo's range {:.3f}, of the mode {:.3f}".format(*errors))


def against_madmom_and_genres(sets: dict[str, list[Scored]]) -> None:
    def agreement(method: str, name: str) -> float:
        return np.mean([mir_eval.beat.f_measure(said[MADMOM].beats, said[method].beats) for _, said in sets[name]])

    def within(method: str, genre: str, low: int, high: int) -> str:
        tempi = [said[method].bpm for row, said in sets["ishkur"] if row["genre"] == genre]
        return f"{sum(low <= bpm <= high for bpm in tempi)} of {len(tempi)}"

    genres = ("Drum & Bass", 150, 190), ("Hip-Hop", 75, 118)
    print_table(
        "Method | Drum and bass at 150–190 | Hip-hop at 75–118 | Beat F with madmom, `4q` | The same, `ishkur`",
        (
            [method, *(within(method, *genre) for genre in genres), *(agreement(method, n) for n in ("4q", "ishkur"))]
            for method in (LEARNT, PAPERS, MADMOM)
        ),
    )


def refusals(sets: dict[str, list[Scored]]) -> None:
    groups = {f"`{name}`": clips for name, clips in sets.items() if name != "synthetic"} | {
        "Synthetic, without a pulse": [clip for clip in sets["synthetic"] if not clip[1][MADMOM].bpm],
        "Synthetic, without a key": [clip for clip in sets["synthetic"] if clip[1][MADMOM].key < 0],
    }
    print_table(
        "Audio | Clips | Given a BPM | Given a key",
        (
            [name, len(clips), *np.mean([(said[LEARNT].bpm > 0, said[LEARNT].key >= 0) for _, said in clips], 0)]
            for name, clips in groups.items()
        ),
    )


def timings(extractors: dict[str, FeatureExtractor], waveform: np.ndarray) -> None:
    audio, learnt, papers = (torch.from_numpy(waveform)[None], torch.tensor([len(waveform)])), *extractors.values()
    spectra = learnt.spectra(*audio)
    parts = {
        "The spectra, which `texture` needs anyway": lambda: learnt.spectra(*audio),
        "`pulse`": lambda: learnt.sets["pulse"](spectra),
        "`tonality`": lambda: learnt.sets["tonality"](spectra),
        "The papers' tracker and `key`": lambda: (papers.tracker(*audio), papers.sets["key"](*audio)),
    }
    rows = []
    for name, part in parts.items():
        spent = []
        for _ in range(21):
            start = time.process_time()
            part()
            spent.append(time.process_time() - start)
        rows.append((name, f"{1000 * np.median(spent):.1f}"))
    print_table("Part | Milliseconds of one core for 30 s", rows)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the research data sets")
    parser.add_argument("work", type=Path, help="the folder with the teacher's labels")
    parser.add_argument("--soundfont", type=Path, default=SOUNDFONT)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    chosen = {LEARNT: ("pulse", "tonality"), PAPERS: ("key",)}
    extractors = {method: FeatureExtractor(FeatureSettings(names)) for method, names in chosen.items()}
    sets: dict[str, list[Scored]] = {name: [] for name in HELD_OUT}
    for name, clips in sets.items():
        for row, waveform, beats, _, keys in labelled_audio(
            arguments.data, arguments.work, name, arguments.soundfont, True
        ):
            key = 0 if keys is None else int(keys.argmax()) if keys.any() else -1
            answers = {method: answer(extractor, waveform) for method, extractor in extractors.items()}
            clips.append((row, answers | {MADMOM: Answer(bpm_of(beats), beats, key)}))
            if name == "gtzan" and len(clips) == 1:
                timings(extractors, waveform)
    against_people(sets["gtzan"], tapped_beats(arguments.data))
    against_madmom_and_genres(sets)
    refusals(sets)


if __name__ == "__main__":
    main()
