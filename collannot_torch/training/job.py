"""What every method's training is given, and gives back."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from collannot_torch.config import Config
from collannot_torch.features.streams import Streams
from collannot_torch.labels import select_pairs
from collannot_torch.training.data import Corpus
from collannot_torch.training.run import Run

WATCHED_SONGS = 10_000
"""A sample on which the decision rule is fitted and the log is drawn."""


class Job:
    """The training songs and their labels, on the run's device."""

    def __init__(self, corpus: Corpus, config: Config, run: Run) -> None:
        self.corpus, self.config, self.run = corpus, config, run
        self.vocabulary = corpus.table.vocabulary
        self.layout = corpus.layout(config)
        self.present = torch.tensor(corpus.table.present, device=run.device)
        self.known = torch.tensor(corpus.table.known, device=run.device)
        self.groups = torch.tensor(corpus.inner_groups(), device=run.device)
        self.base_rates = (self.present.sum(0) + 0.5) / (self.known.sum(0) + 1)
        pairs = select_pairs(corpus.table, config.pair_threshold) & config.collective
        self.edges = torch.tensor(pairs, device=run.device).triu().nonzero()
        self.watched = torch.randperm(len(self.present))[:WATCHED_SONGS].sort().values.to(run.device)

    def batches(self) -> Iterator[Streams]:
        return self.corpus.batches(self.layout, self.run.device)


class Fitted(NamedTuple):
    probabilities: Tensor
    """`(songs, labels)` for the job's watched songs, as near as the method allows to what new songs would get."""
    vectors: Tensor
    """`(songs, dims)`: how the model sees them."""
