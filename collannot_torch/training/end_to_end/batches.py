"""Batches of songs, each heard through a few of its patches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from collannot_torch.features.streams import Streams, collate
from collannot_torch.features.windows import WAVEFORM
from collannot_torch.training.job import Job


class Batch(NamedTuple):
    rows: Tensor
    streams: Streams
    seed: int
    """For its augmentation."""


class SongBatches(Sequence[Batch]):
    """A batch follows from the seed, the epoch and its place alone, so a resumed run sees what an unbroken one would.

    Processes split each batch between them, and repeat a song where it does not divide.
    """

    def __init__(self, job: Job, module: LightningModule) -> None:
        self.job, self.module = job, module
        self.rows = np.flatnonzero(job.known.any(1).cpu().numpy())
        self.batches = -(-len(self.rows) // job.config.end_to_end.batch_size)

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> Batch:  # type: ignore[override]
        config, run, epoch = self.job.config, self.job.run, self.module.current_epoch
        batch = np.random.default_rng([config.seed, epoch]).permutation(self.rows)[index :: self.batches]
        rows = np.resize(batch, len(batch) + -len(batch) % run.processes)[run.rank :: run.processes]
        random = np.random.default_rng([config.seed, epoch, 1 + index, run.rank])
        songs = []
        for row in rows:
            stored = self.job.corpus.songs[row]
            song = {name: stored[name] for name in self.job.layout}
            if WAVEFORM in song:
                chosen = np.sort(random.permutation(len(song[WAVEFORM]))[: config.end_to_end.patches])
                song[WAVEFORM] = song[WAVEFORM][chosen]
            songs.append(song)
        return Batch(torch.tensor(rows), collate(songs), int(random.integers(2**63)))
