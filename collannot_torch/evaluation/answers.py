"""Asking taggers about a table's songs, and putting their answers on the table's own label axis."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from collannot_torch.evaluation.trials import Trial
from collannot_torch.inference import Decoder, Potentials
from collannot_torch.labels import LabelTable
from collannot_torch.labels.given import Given
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.tagger import Tagger
from collannot_torch.training import Corpus


@dataclass
class Answers:
    """Filled in trial by trial. A label that a tagger lacks scores 0 and is never chosen."""

    table: LabelTable
    scores: np.ndarray = field(init=False)
    chosen: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.scores = np.zeros(self.table.present.shape)
        self.chosen = np.zeros_like(self.table.present)

    def ask(self, tagger: Tagger, corpus: Corpus, test: np.ndarray, given: Sequence[int]) -> None:
        """Tag the corpus's songs that are in a mask over the table. `given` numbers the categories to reveal."""
        rows = rows_of(corpus, self.table)
        asked = np.flatnonzero(test[rows])
        if not asked.size:
            return
        rows = rows[asked]
        places = places_in(tagger.vocabulary, self.table.vocabulary)
        evidence = [self._revealed(row, given, tagger.vocabulary, places) for row in rows] if given else None
        scores, chosen, _ = tagger.predict(corpus.subset(asked).songs, evidence)
        self.scores[rows] = np.where(places >= 0, scores.numpy()[:, places], 0)
        self.chosen[rows] = (places >= 0) & chosen.numpy()[:, places]

    def guess(self, trials: Sequence[Trial]) -> None:
        """Answer without listening: the most probable annotation under each trial's label frequencies.

        The scores are the frequencies averaged over trials. Each trial's own would rank songs by their fold, and
        wrongly: a label is rarer in training just when it is commoner in the test.
        """
        for train, test in trials:
            seen = self.table.subset(train)
            frequencies = seen.present.sum(0) / np.maximum(seen.known.sum(0), 1)
            log_odds = torch.tensor(frequencies, dtype=torch.float32).logit(eps=1e-6)
            self.chosen[test] = Decoder(seen.vocabulary)(Potentials(log_odds[None])).numpy()
            self.scores += frequencies / len(trials)

    def _revealed(self, row: int, given: Sequence[int], vocabulary: Vocabulary, places: np.ndarray) -> Given:
        revealed: Given = {}
        for number in given:
            span, name = self.table.vocabulary.spans[number], self.table.vocabulary.categories[number].name
            if self.table.known[row, span].any() and (own := vocabulary.find_category(name)) is not None:
                revealed.setdefault(vocabulary.categories[own].name, [])
            for place in places[span][self.table.present[row, span] & (places[span] >= 0)]:
                category, label = vocabulary.labels[place]
                revealed.setdefault(category, []).append(label)
        return revealed


def places_in(vocabulary: Vocabulary, other: Vocabulary) -> np.ndarray:
    """For each label of `other`, its place in `vocabulary`, or -1."""
    return np.array([-1 if (place := vocabulary.find(*label)) is None else place for label in other.labels])


def rows_of(corpus: Corpus, table: LabelTable) -> np.ndarray:
    """The table's row for each song of a corpus that was loaded from it, and may lack some."""
    rows = {song: row for row, song in enumerate(table.songs)}
    return np.array([rows[song] for song in corpus.table.songs], dtype=np.int64)


def training_part(corpus: Corpus, kept: np.ndarray) -> Corpus:
    """The corpus that `collannot train` would have, given a table of only these songs."""
    part = corpus.subset(np.flatnonzero(kept))
    table = part.table.with_labels(part.table.present.sum(0) > 0) if part.table.vocabulary.inferred else part.table
    return replace(part, table=replace(table, folds=None, splits=None))
