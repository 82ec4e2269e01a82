"""Several taggers' predictions for one table, measured side by side."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from collannot_torch.errors import CollannotError
from collannot_torch.evaluation.bootstrap import Difference, differences
from collannot_torch.labels import LabelTable
from collannot_torch.labels.measures import Measures, Predicted, measure


@dataclass(frozen=True, eq=False)
class Evaluation:
    table: LabelTable
    """The songs and labels that were scored."""
    predictions: dict[str, Predicted]
    measures: dict[str, Measures]
    differences: list[Difference]
    protocol: str = "given predictions"
    failures: dict[str, str] = field(default_factory=dict)
    """Why each file that was left out could not be read."""


def compare(table: LabelTable, predictions: Mapping[str, tuple[ArrayLike, ArrayLike]], *, seed: int = 0) -> Evaluation:
    """Measure named `(scores, chosen)` pairs, each `(songs, labels)` in the table's order, and their differences."""
    if not table.present.any():
        raise CollannotError("there is nothing to score: none of the songs has one of the labels")
    checked = {}
    for name, (scores, chosen) in predictions.items():
        predicted = checked[name] = Predicted(np.asarray(scores, np.float64, "C"), np.asarray(chosen, bool))
        if any(part.shape != table.present.shape for part in predicted):
            raise CollannotError(f"{name}: scores and choices must both have the table's shape, {table.present.shape}")
        if not np.isfinite(predicted.scores).all():
            raise CollannotError(f"{name}: some scores are NaN or infinite")
    measures = {name: measure(table, predicted) for name, predicted in checked.items()}
    return Evaluation(table, checked, measures, differences(table, checked, measures, seed))
