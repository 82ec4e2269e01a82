import numpy as np
import torch

from collannot_torch import Category, Tagger, Vocabulary
from collannot_torch.config import load_config
from collannot_torch.labels import LabelTable
from collannot_torch.models.header import Header
from collannot_torch.training import thresholds


def fitted(probabilities, fewest, most):
    vocabulary = Vocabulary((Category("tags", tuple("abcdef"), fewest, most),))
    tagger = Tagger(Header(load_config("fast"), vocabulary, {}, reads_audio=False), torch.nn.Identity())
    present = probabilities.bernoulli().bool().numpy()
    table = LabelTable(("",) * len(present), False, vocabulary, present, present | True, np.arange(len(present)))
    thresholds.fit_thresholds(tagger, probabilities, table, table)
    return tagger.decision.by_thresholds(probabilities)


def expected_f(probabilities, said):
    hits, size = (probabilities * said).sum(0), (said + probabilities).sum(0)
    return 2 * hits.sum() / size.sum() + thresholds.MACRO_WEIGHT * (2 * hits / size).mean()


def test_no_change_to_a_labels_threshold_has_a_better_expected_f():
    probabilities = (2 * torch.randn(500, 6) - torch.arange(6)).sigmoid()
    said = fitted(probabilities, 0, 6)
    for label in range(6):
        for threshold in torch.linspace(0, 1, 30):
            other = said.clone()
            other[:, label] = probabilities[:, label] > threshold
            assert expected_f(probabilities, other) <= expected_f(probabilities, said) + 1e-3


def test_within_a_count_labels_are_chosen_as_well_as_by_any_shift_towards_the_rare_ones():
    probabilities = (torch.randn(500, 6) - 0.7 * torch.arange(6)).softmax(1)
    shifted = (probabilities / probabilities.mean(0) ** power for power in torch.linspace(0, 1, 11))
    best = max(expected_f(probabilities, scores == scores.amax(1, keepdim=True)) for scores in shifted)
    assert expected_f(probabilities, fitted(probabilities, 0, 1)) >= best - 1e-3


def test_plain_classification_chooses_the_most_probable_label():
    probabilities = (torch.randn(500, 6) - 0.7 * torch.arange(6)).softmax(1)
    assert torch.equal(fitted(probabilities, 1, 1), probabilities == probabilities.amax(1, keepdim=True))
