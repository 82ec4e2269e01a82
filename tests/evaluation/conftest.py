import numpy as np
import pytest

from collannot_torch import Category, Vocabulary
from collannot_torch.evaluation import Predicted
from collannot_torch.labels import LabelTable


@pytest.fixture
def table():
    """Sixty songs by twenty artists, with unknown cells, a rare label and one that no song has."""
    random = np.random.default_rng(0)
    known = random.random((60, 7)) > 0.2
    present = known & (random.random((60, 7)) < [0.5, 0.3, 0.6, 0.4, 0.2, 0.04, 0])
    vocabulary = Vocabulary((Category("genre", ("a", "b", "=c"), 0, 3), Category("mood", tuple("defg"), 0, 4)))
    return LabelTable(tuple(f"@{song}" for song in range(60)), False, vocabulary, present, known, np.arange(60) % 20)


@pytest.fixture
def predicted(table):
    """Better than chance, with many ties, and far outside [0, 1]."""
    scores = 50 * (table.present + np.random.default_rng(1).normal(size=table.present.shape)).round(1)
    return Predicted(scores, scores > 30)
