from itertools import product

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from collannot_torch.labels import normalised_mutual_information, read_labels, select_pairs


def test_normmi_matches_scikit_learn_on_the_songs_known_for_both_labels():
    random = np.random.default_rng(0)
    present = random.random((300, 1)) + random.random((300, 4)) > [0.6, 1.0, 1.2, 1.5]
    known = random.random(present.shape) > 0.3
    ours = normalised_mutual_information(present & known, known)
    for first, second in product(range(4), repeat=2):
        x, y = present[known[:, first] & known[:, second]].T[[first, second]]
        expected = mutual_info_score(x, y) / min(entropy(np.bincount(x)), entropy(np.bincount(y)))
        assert ours[first, second] == pytest.approx(expected)


def test_only_different_labels_that_inform_each_other_are_paired(write):
    text = "id,place,size,always,apart\na,in,big,x,\nb,in,small,x,\nc,out,big,x,\nd,out,small,x,\ne,,,,y\n"
    assert np.argwhere(select_pairs(read_labels(write(text)))).tolist() == [[0, 1], [1, 0], [2, 3], [3, 2]]
