"""What people have said about songs: label tables, vocabularies, splits and correlations. Needs no torch."""

from typing import TYPE_CHECKING

from collannot_torch.io.imports import lazy_exports

if TYPE_CHECKING:
    from collannot_torch.labels.correlation import normalised_mutual_information, select_pairs
    from collannot_torch.labels.reading import read_given, read_labels
    from collannot_torch.labels.table import LabelTable, group_folds
    from collannot_torch.labels.vocabulary_files import load_vocabulary

__all__ = [
    "LabelTable",
    "group_folds",
    "load_vocabulary",
    "normalised_mutual_information",
    "read_given",
    "read_labels",
    "select_pairs",
]

_HOMES = {
    "normalised_mutual_information": "correlation",
    "select_pairs": "correlation",
    "read_given": "reading",
    "read_labels": "reading",
    "group_folds": "table",
    "LabelTable": "table",
    "load_vocabulary": "vocabulary_files",
}
__getattr__ = lazy_exports(__name__, _HOMES)
