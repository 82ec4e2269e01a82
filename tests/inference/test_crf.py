import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from collannot_torch import CRF, CollannotError, Evidence, MeanField, Potentials
from tests.inference.brute_force import SMALL, every_score, random_potentials, true_best, true_marginals, vocabulary_of


def test_the_loss_is_the_cross_entropy_of_the_known_labels():
    logits, present, known = torch.randn(5, 12), torch.rand(5, 12) < 0.3, torch.rand(5, 12) < 0.6
    marginals = true_marginals(SMALL, Potentials(logits))
    expected = -torch.where(present, marginals, 1 - marginals)[known].log().mean()
    assert_close(CRF(SMALL).loss(logits, torch.where(known, present, torch.nan), known), expected)
    assert CRF(SMALL).loss(logits, present, torch.zeros_like(known)) == 0


def test_training_moves_only_the_edges_and_keeps_them_symmetric():
    pairs = torch.zeros(12, 12, dtype=torch.bool)
    pairs[0, 5] = pairs[2, 1] = pairs[3, 3] = True
    crf = CRF(SMALL, pairs)
    optimiser = torch.optim.Adam(crf.parameters(), 0.1)
    for _ in range(3):
        optimiser.zero_grad()
        crf.loss(torch.randn(20, 12), torch.rand(20, 12) < 0.3).backward()
        optimiser.step()
    assert torch.equal(crf.coupling, crf.coupling.T)
    assert crf.coupling.triu().nonzero().tolist() == [[0, 5], [1, 2]]


def test_wrong_shapes_are_named():
    with pytest.raises(CollannotError, match=r"mask of shape \(12, 12\), got \(3, 2\)"):
        CRF(SMALL, torch.ones(3, 2))
    with pytest.raises(CollannotError, match=r"labels of shape \(4, 12\)"):
        CRF(SMALL).loss(torch.zeros(4, 12), torch.zeros(12))


def test_the_layer_exports_with_a_dynamic_batch():
    crf = CRF(vocabulary_of((13, 2, 6), (3, 1, 2)), iterations=2)
    torch.nn.init.normal_(crf.coupling, std=0.3)
    program = torch.export.export(crf, (torch.randn(4, 16),), dynamic_shapes=({0: torch.export.Dim("songs")},))
    for songs in (1, 7):
        logits = torch.randn(songs, 16)
        assert_close(program.module()(logits), crf(logits))


def test_the_manual_s_example_learns_what_it_says():
    page = (Path(__file__).parents[2] / "docs" / "crf-layer.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["after"] > names["before"] + 0.05


@pytest.mark.parametrize("shapes", [[(5, 1, 3)], [(13, 2, 6)]], ids=["enumerated", "tree"])
def test_the_likelihood_of_partly_known_labels_equals_the_sum_over_annotations(shapes):
    vocabulary = vocabulary_of(*shapes)
    potentials = random_potentials(vocabulary, strength=1 if len(vocabulary) == 5 else None)
    present = true_best(vocabulary, random_potentials(vocabulary))
    known = torch.rand(present.shape) < 0.6
    given = known & (torch.rand(present.shape) < 0.3)
    before, after = (every_score(vocabulary, potentials, Evidence(present, k))[1].logsumexp(1) for k in (given, known))
    loss = MeanField(vocabulary).loss(potentials, present, known, given, likelihood=True)
    torch.testing.assert_close(loss.total, (before - after).float(), atol=1e-4, rtol=1e-4)


def test_soft_targets_are_learnt_as_probabilities_under_bfloat16():
    crf, targets = CRF(vocabulary_of((3, 1, 1), (2, 0, 2))), torch.tensor([[0.2, 0.5, 0.3, 0.9, 0.35]])
    network = torch.nn.Linear(1, 5)
    optimiser = torch.optim.SGD(network.parameters(), lr=4)
    for _ in range(40):
        with torch.autocast("cpu", torch.bfloat16):
            loss = crf.loss(network(torch.ones(1, 1)), targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss.dtype == torch.float32
    torch.testing.assert_close(crf(network(torch.ones(1, 1))).sigmoid(), targets, atol=0.02, rtol=0)
