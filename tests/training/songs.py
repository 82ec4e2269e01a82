"""Small made-up collections whose features show their labels."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from collannot_torch.config import load_config
from collannot_torch.labels import LabelTable
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.training import Corpus
from tests.audio.sounds import tune, write

PAPER_CONFIGS = ("duan-gmm", "duan-collective-gmm", "duan-crf", "duan-collective-crf", "sordo-knn", "sordo-hybrid")
VOCABULARY = Vocabulary((Category("genre", ("folk", "metal", "jazz"), 1, 1), Category("mood", ("calm", "dark"), 0, 2)))
QUICK = ("gmm.components=2", "gmm.iterations=3", "crf.steps=12", "crf.learning_rate=0.3", "knn.neighbours=5")
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


def quick(name, *overrides):
    return load_config(name, [*QUICK, *overrides])


def label_table(count, seed=0):
    """Two songs an artist. Folk is mostly calm, and every seventh song's mood is unknown."""
    random, rows = np.random.default_rng(seed), np.arange(count)
    genre = np.eye(3, dtype=bool)[rows % 3]
    present = np.column_stack([genre, genre[:, 0] ^ (random.random(count) < 0.15), random.random(count) < 0.4])
    known = np.ones_like(present)
    known[6::7, 3:] = False
    return LabelTable(tuple(f"song {row}" for row in rows), False, VOCABULARY, present & known, known, rows // 2)


def collection(count=48, seed=0, signal=2.0):
    return with_beats(label_table(count, seed), seed, signal)


def with_beats(table, seed=0, signal=2.0):
    """Each label shifts one of six values per beat by `signal`."""
    generator = torch.Generator().manual_seed(seed)
    centres = torch.nn.functional.pad(signal * torch.tensor(table.present), (0, 1))
    beats = [centre + torch.randn(12 + row % 9, 6, generator=generator) for row, centre in enumerate(centres)]
    return Corpus(table, [{"features": values} for values in beats])


def tunes(folder, count=18):
    """A table of audio files whose genre is their share of noise."""
    table, random = label_table(count), np.random.default_rng(0)
    sounds = [tune(2, seed=row) + 0.002 * 8 ** (row % 3) * random.normal(size=32_000) for row in range(count)]
    paths = tuple(write(folder / f"{row}.wav", sound) for row, sound in enumerate(sounds))
    return replace(table, songs=paths, is_audio=True)


def mean_auc(table, scores):
    columns = zip(table.present.T, np.asarray(scores).T, table.known.T, strict=True)
    return np.mean([roc_auc_score(present[known], own[known]) for present, own, known in columns])
