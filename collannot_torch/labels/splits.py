"""Dividing songs so that no artist is on both sides."""

import heapq

import numpy as np


def group_folds(groups: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """A fold from 0 to `count - 1` for each song, with each group whole and the folds about equally large.

    Large groups are placed first, equal ones in random order, each into the smallest fold so far. With fewer groups
    than `count`, the last folds stay empty.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    folds = np.empty(len(sizes), dtype=np.int64)
    loads = [(0, fold) for fold in range(count)]
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        load, fold = loads[0]
        folds[group] = fold
        heapq.heapreplace(loads, (load + int(sizes[group]), fold))
    return folds[members]
