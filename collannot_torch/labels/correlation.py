"""Which labels say something about each other (Duan et al. 2008, Section 2)."""

import numpy as np

from collannot_torch.labels.table import LabelTable

_ROWS_AT_ONCE = 8192


def normalised_mutual_information(present: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`I(X, Y) / min(H(X), H(Y))` for all label pairs (Duan et al. 2008, Eq. 1-3).

    From two `(songs, labels)` masks to `(labels, labels)` in [0, 1]. Each pair is estimated on the songs for which
    both labels are known, and gets 0 if one of the two is constant there.
    """
    yes, no = present & known, ~present & known
    both, first, neither = _together(yes, yes), _together(yes, no), _together(no, no)
    joint = np.array([[both, first], [first.T, neither]])
    joint /= np.maximum(joint.sum((0, 1)), 1)
    entropy = _entropy(joint.sum(1))
    information = entropy + entropy.T - _entropy(joint[0]) - _entropy(joint[1])
    smaller = np.minimum(entropy, entropy.T)
    ratio = np.divide(information, smaller, out=np.zeros_like(smaller), where=smaller > 1e-12)
    return ((ratio + ratio.T) / 2).clip(0, 1)


def select_pairs(table: LabelTable, threshold: float = 0.1) -> np.ndarray:
    """`(labels, labels)`, symmetric, true for two different labels whose NormMI is above the threshold."""
    pairs = normalised_mutual_information(table.present, table.known) > threshold
    np.fill_diagonal(pairs, False)
    return pairs


def _together(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of columns, the number of rows in which both are true."""
    counts = np.zeros((first.shape[1], second.shape[1]))
    for start in range(0, len(first), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        counts += first[rows].T.astype(np.float32) @ second[rows].astype(np.float32)
    return counts


def _entropy(probabilities: np.ndarray) -> np.ndarray:
    return -(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(0)
