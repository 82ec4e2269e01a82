import pytest
import torch
from scipy.stats import binom
from torch.testing import assert_close

from collannot_torch import CollannotError, Evidence, MeanField, Potentials
from tests.inference.brute_force import (
    LARGE,
    SMALL,
    TABLE_1,
    every_score,
    random_potentials,
    same_category,
    true_marginals,
    vocabulary_of,
)

BOTH_KINDS = pytest.mark.parametrize("vocabulary", [SMALL, LARGE], ids=["enumerated", "large"])
SHAPES = [(1, 1, 1), (1, 0, 1), (3, 0, 0), (4, 4, 4), (5, 0, 9), (13, 0, 13), (13, 13, 13), (13, 6, 6), (13, 9, 12)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("scale", [1, 20, 5000])
def test_marginals_without_couplings_are_exact(shape, scale):
    vocabulary = vocabulary_of(shape)
    potentials = random_potentials(vocabulary, scale=scale)
    log_odds = MeanField(vocabulary)(potentials)
    assert log_odds.isfinite().all()
    assert_close(log_odds.sigmoid(), true_marginals(vocabulary, potentials), atol=1e-4, rtol=0)


@pytest.mark.parametrize("per_song", [False, True])
def test_couplings_inside_enumerated_categories_are_exact(per_song):
    unary, coupling = random_potentials(SMALL, strength=3, per_song=per_song)
    potentials = Potentials(unary, coupling * same_category(SMALL))
    layer = MeanField(SMALL)
    assert_close(layer(potentials).sigmoid(), true_marginals(SMALL, potentials))
    assert_close(layer.bound(potentials), every_score(SMALL, potentials)[1].logsumexp(1).float())


@BOTH_KINDS
@pytest.mark.parametrize("per_song", [False, True])
def test_marginals_under_moderate_couplings_are_close(vocabulary, per_song):
    potentials = random_potentials(vocabulary, strength=0.3, per_song=per_song)
    truth, layer = true_marginals(vocabulary, potentials), MeanField(vocabulary)
    error = (layer(potentials).sigmoid() - truth).abs().mean()
    assert error < 0.015
    assert error < (layer(Potentials(potentials.unary)).sigmoid() - truth).abs().mean() / 3


@BOTH_KINDS
@pytest.mark.parametrize("strength", [None, 0.3, 5])
@pytest.mark.parametrize("iterations", [1, 6])
def test_the_bound_is_never_above_the_log_partition(vocabulary, strength, iterations):
    potentials = random_potentials(vocabulary, strength=strength)
    gap = every_score(vocabulary, potentials)[1].logsumexp(1) - MeanField(vocabulary, iterations).bound(potentials)
    assert gap.min() > -1e-4
    assert strength is not None or gap.max() < 1e-4


def test_the_bound_knows_that_counts_make_labels_dependent():
    vocabulary = vocabulary_of((13, 6, 6))
    potentials = Potentials(torch.zeros(1, 13), 1 - torch.eye(13))
    assert_close(MeanField(vocabulary).bound(potentials), torch.tensor([1716.0]).log() + 15)


def test_every_iteration_raises_the_bound_of_enumerated_categories():
    potentials = random_potentials(TABLE_1, strength=2)
    bounds = torch.stack([MeanField(TABLE_1, iterations).bound(potentials) for iterations in range(1, 6)])
    assert bounds.diff(dim=0).min() > -1e-3


@pytest.mark.parametrize("repulsive", [False, True])
def test_strong_couplings_in_a_large_category_converge(repulsive):
    vocabulary = vocabulary_of((40, 1, 14))
    unary, coupling = random_potentials(vocabulary, strength=2)
    potentials = Potentials(unary + 3, torch.eye(40) - 1) if repulsive else Potentials(unary, coupling)
    before, after = (MeanField(vocabulary, iterations)(potentials).sigmoid() for iterations in (50, 51))
    assert_close(before, after, atol=0.02, rtol=0)


@pytest.mark.parametrize(("size", "fewest", "most", "logit"), [(174, 1, 5, 0), (174, 13, 48, 9), (1500, 90, 100, -12)])
def test_counts_far_from_what_the_scores_favour_do_not_underflow(size, fewest, most, logit):
    counts = torch.arange(fewest, most + 1)
    weights = (torch.from_numpy(binom.logpmf(counts, size, 0.5)) + logit * counts).softmax(0)
    marginals = MeanField(vocabulary_of((size, fewest, most)))(Potentials(torch.full((1, size), float(logit))))
    assert_close(marginals.sigmoid(), torch.full((1, size), weights @ counts.double() / size), rtol=1e-3, atol=0)


@BOTH_KINDS
@pytest.mark.parametrize("share", [0.3, 0.8, 1.0])
def test_evidence_is_exact_and_overrides_the_counts(vocabulary, share):
    unary, coupling = random_potentials(vocabulary, songs=16, strength=1)
    evidence = Evidence(torch.rand(unary.shape) < torch.rand(16, 1), torch.rand(unary.shape) < share)
    with_known = evidence.known[:, None] | evidence.known[:, :, None]
    for potentials in (Potentials(unary), Potentials(unary, coupling * with_known)):
        log_odds = MeanField(vocabulary)(potentials, evidence)
        assert log_odds.isfinite().all()
        assert_close(log_odds.sigmoid(), true_marginals(vocabulary, potentials, evidence))


@BOTH_KINDS
def test_gradients_agree_with_finite_differences(vocabulary):
    unary, coupling = (tensor.double().requires_grad_() for tensor in random_potentials(vocabulary, 2, strength=0.5))
    evidence = Evidence(torch.rand(unary.shape) < 0.3, torch.rand(unary.shape) < 0.2)
    layer = MeanField(vocabulary)
    assert torch.autograd.gradcheck(
        lambda u, w: layer(Potentials(u, (w + w.T).fill_diagonal_(0)), evidence).sigmoid(),
        (unary, coupling),
        fast_mode=True,
    )


@BOTH_KINDS
def test_huge_potentials_keep_finite_and_useful_gradients(vocabulary):
    unary, coupling = (tensor.requires_grad_() for tensor in random_potentials(vocabulary, scale=5000, strength=2000))
    layer = MeanField(vocabulary)
    log_odds = layer(Potentials(unary, coupling))
    assert all(t.isfinite().all() for t in (log_odds, *torch.autograd.grad(log_odds.sum(), (unary, coupling))))
    (slope,) = torch.autograd.grad(layer(Potentials(unary))[:, 0].sum(), unary)
    assert_close(slope[:, 0], torch.ones(len(unary)))


@BOTH_KINDS
def test_a_logit_of_minus_infinity_rules_a_label_out(vocabulary):
    potentials = random_potentials(vocabulary)
    first = (torch.arange(len(vocabulary)) == 0).expand_as(potentials.unary)
    masked = MeanField(vocabulary)(Potentials(potentials.unary.masked_fill(first, -torch.inf)))
    assert_close(masked.sigmoid(), true_marginals(vocabulary, potentials, Evidence(~first, first)))


@BOTH_KINDS
def test_autocast_changes_nothing(vocabulary):
    unary, coupling = random_potentials(vocabulary, scale=30, strength=1)
    layer = MeanField(vocabulary)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = layer(Potentials(unary.bfloat16(), coupling))
    assert torch.equal(mixed, layer(Potentials(unary.bfloat16().float(), coupling)))


@BOTH_KINDS
def test_a_song_does_not_depend_on_its_batch(vocabulary):
    unary, coupling = random_potentials(vocabulary, strength=0.5, per_song=True)
    layer = MeanField(vocabulary)
    alone = torch.cat([layer(Potentials(u[None], w)) for u, w in zip(unary, coupling, strict=True)])
    assert_close(layer(Potentials(unary, coupling)), alone, atol=1e-4, rtol=1e-4)
    assert layer(Potentials(unary[:0], coupling[0])).shape == (0, len(vocabulary))


def test_every_tensor_is_made_on_the_input_device():
    unary, coupling = (tensor.to("meta") for tensor in random_potentials(LARGE, strength=1))
    assert MeanField(LARGE).to("meta")(Potentials(unary, coupling), Evidence(unary > 0, unary > 1)).is_meta


def test_the_gpu_agrees_with_the_cpu(gpu):
    potentials, layer = random_potentials(LARGE, strength=0.5), MeanField(LARGE)
    expected = layer(potentials)
    with torch.autocast("cuda"):
        log_odds = layer.to(gpu)(Potentials(*(tensor.to(gpu) for tensor in potentials)))
    assert_close(log_odds.cpu(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("potentials", "evidence", "message"),
    [
        (Potentials(torch.zeros(12)), None, r"scores of shape \(batch, 12\)"),
        (Potentials(torch.zeros(2, 11)), None, r"got \(2, 11\)"),
        (Potentials(torch.zeros(2, 12), torch.zeros(3, 12, 12)), None, "couplings of shape"),
        (Potentials(torch.zeros(2, 12)), Evidence(torch.zeros(2, 12), torch.zeros(2, 12)), "two bool tensors"),
    ],
)
def test_wrong_shapes_are_named(potentials, evidence, message):
    with pytest.raises(CollannotError, match=message):
        MeanField(SMALL)(potentials, evidence)


def test_an_impossible_count_is_refused():
    with pytest.raises(CollannotError, match="c0: cannot choose 3 to 4 of 2 labels"):
        MeanField(vocabulary_of((2, 3, 4)))


@pytest.mark.parametrize(("fewest", "most", "offset"), [(0, 300, 0), (65, 70, -4), (1, 70, 1), (1, 70, -3)])
def test_counts_kept_in_expectation_give_nearly_the_exact_marginals_and_gradients(fewest, most, offset, monkeypatch):
    vocabulary, unary = vocabulary_of((300, fewest, most)), (torch.randn(2, 300) + offset).requires_grad_()

    def marginals_and_gradient():
        marginals = MeanField(vocabulary)(Potentials(unary)).sigmoid()
        return marginals, *torch.autograd.grad(marginals[:, :100].sum(), unary)

    approximate = marginals_and_gradient()
    if most == 300:
        torch.testing.assert_close(approximate[0], unary.sigmoid())
    else:
        monkeypatch.setattr("collannot_torch.inference.mean_field.MOST_COUNTED", 70)
        torch.testing.assert_close(approximate, marginals_and_gradient(), atol=0.02, rtol=0)
