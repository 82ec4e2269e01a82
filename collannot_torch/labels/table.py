"""The one form in which the rest of the program sees labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from collannot_torch.labels.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class LabelTable:
    songs: tuple[str, ...]
    """Resolved paths if `is_audio`, otherwise ids."""
    is_audio: bool
    vocabulary: Vocabulary
    present: np.ndarray
    """`(songs, labels)`, true where a song has a label; never where it is not `known`."""
    known: np.ndarray
    """`(songs, labels)`, false where a cell must count in no loss and no score."""
    groups: np.ndarray
    """`(songs,)`, integers from 0. Songs of one group stay on one side of a split."""
    folds: np.ndarray | None = None
    """`(songs,)`, integers from 0, and -1 for a song in no fold."""
    splits: np.ndarray | None = None
    """`(songs,)`, each `train`, `valid` or `test`."""

    def __len__(self) -> int:
        return len(self.songs)

    def subset(self, rows: Sequence[int] | np.ndarray) -> "LabelTable":
        """The songs that indices or a mask select, on the same label axis. Inferred counts are inferred anew."""
        rows = np.arange(len(self))[np.asarray(rows) if len(rows) else slice(0)]
        present, known = self.present[rows], self.known[rows]
        return LabelTable(
            tuple(self.songs[row] for row in rows),
            self.is_audio,
            infer_counts(self.vocabulary, present, known),
            present,
            known,
            np.unique(self.groups[rows], return_inverse=True)[1],
            None if self.folds is None else self.folds[rows],
            None if self.splits is None else self.splits[rows],
        )

    def with_labels(self, kept: np.ndarray) -> "LabelTable":
        """The same songs with the labels that a `(labels,)` mask selects. A category left with none is dropped."""
        categories = []
        for category, span in zip(self.vocabulary.categories, self.vocabulary.spans, strict=True):
            if labels := tuple(label for label, keep in zip(category.labels, kept[span], strict=True) if keep):
                fewest = category.fewest if labels == category.labels else 0
                categories.append(replace(category, labels=labels, fewest=fewest, most=min(category.most, len(labels))))
        present, known = self.present[:, kept], self.known[:, kept]
        vocabulary = infer_counts(replace(self.vocabulary, categories=tuple(categories)), present, known)
        return replace(self, vocabulary=vocabulary, present=present, known=known)


def infer_counts(vocabulary: Vocabulary, present: np.ndarray, known: np.ndarray) -> Vocabulary:
    """Set each category's counts to the fewest and most labels that a song has, unless they were declared."""
    if not vocabulary.inferred:
        return vocabulary
    categories = []
    for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True):
        counts = present[:, span].sum(1)[known[:, span].any(1)]
        categories.append(
            replace(category, fewest=int(counts.min()), most=int(counts.max())) if counts.size else category
        )
    return replace(vocabulary, categories=tuple(categories))
