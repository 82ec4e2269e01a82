import math
from itertools import product

import numpy as np
import pytest
import torch
from sklearn.mixture import GaussianMixture

from collannot_torch.config import load_config
from collannot_torch.features.streams import Steps
from collannot_torch.inference import Decoder
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.models import gmm
from collannot_torch.models.gmm import GaussianMixtures, Mixtures
from collannot_torch.models.header import Header, StreamShape

LABELS = 4
PAIRS = [(0, 1), (0, 3), (1, 2)]
ANNOTATIONS = list(product([0, 1], repeat=LABELS))
LENGTHS = torch.tensor([1, 5, 40])


def annotator(pairs, alpha=1.0):
    config = load_config("duan-collective-gmm", [f"gmm.alpha={alpha}", "gmm.most_beats=.inf"])
    vocabulary, sizes = Vocabulary((Category("tags", tuple("abcd"), 0, 4),)), {"edges": len(pairs), "components": 1}
    model = GaussianMixtures(Header(config, vocabulary, {"beats": StreamShape(1, 1)}, False, sizes=sizes))
    model.readout.edges = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2)
    model.log_prior = torch.randn(2 * LABELS + 4 * len(pairs), dtype=torch.float64)
    return model, torch.randn(len(LENGTHS), len(model.log_prior), dtype=torch.float64)


def log_of_equation_7(model, per_beat, beats):
    """`(songs, annotations)`, term by term."""
    joint = beats[:, None] * per_beat + model.log_prior
    singles, pairs = joint[:, : 2 * LABELS].view(-1, LABELS, 2), joint[:, 2 * LABELS :].unflatten(1, (-1, 2, 2))
    scores = [
        sum(singles[:, label, y[label]] for label in range(LABELS))
        + model.alpha * sum(pairs[:, pair, y[a], y[b]] for pair, (a, b) in enumerate(model.readout.edges.tolist()))
        for y in ANNOTATIONS
    ]
    return torch.stack(scores, 1)


def scores_of(potentials):
    return torch.stack([potentials.score(torch.tensor(y).expand(len(LENGTHS), -1)) for y in ANNOTATIONS], 1)


@pytest.mark.parametrize(("pairs", "alpha"), [([], 1.0), (PAIRS, 1.0), (PAIRS, 0.3), (PAIRS, 0.0)])
def test_potentials_give_every_annotation_the_posterior_of_equations_4_to_7(pairs, alpha):
    model, per_beat = annotator(pairs, alpha)
    expected = log_of_equation_7(model, per_beat, LENGTHS).log_softmax(1)
    torch.testing.assert_close(
        scores_of(model.potentials(model.state_scores(per_beat, LENGTHS))).log_softmax(1), expected
    )


def test_decoding_finds_the_allowed_annotation_that_equation_7_prefers():
    model, per_beat = annotator(PAIRS)
    vocabulary = Vocabulary((Category("one", ("a", "b"), 1, 1), Category("some", ("c", "d"), 1, 2)))
    allowed = torch.tensor([y[0] + y[1] == 1 and y[2] + y[3] >= 1 for y in ANNOTATIONS])
    best = log_of_equation_7(model, per_beat, LENGTHS).masked_fill(~allowed, -math.inf).argmax(1)
    assert torch.equal(
        Decoder(vocabulary)(model.potentials(model.state_scores(per_beat, LENGTHS))),
        torch.tensor(ANNOTATIONS)[best].bool(),
    )


def test_a_long_song_counts_as_no_more_than_the_most_beats():
    model, per_beat = annotator(PAIRS)
    model.most_beats = torch.tensor(10.0)
    expected = log_of_equation_7(model, per_beat, torch.tensor([1, 5, 10])).log_softmax(1)
    torch.testing.assert_close(
        scores_of(model.potentials(model.state_scores(per_beat, LENGTHS))).log_softmax(1), expected
    )


def peers_and_ours(covariance):
    random = np.random.default_rng(0)
    clouds = [random.normal(size=(60, 4)) @ random.normal(size=(4, 4)) + shift for shift in range(3)]
    peers = [GaussianMixture(2, covariance_type=covariance, init_params="random", random_state=0) for _ in clouds]
    peers = [peer.fit(cloud) for peer, cloud in zip(peers, clouds, strict=True)]
    parts = (np.stack([getattr(peer, name) for peer in peers]) for name in ("weights_", "means_", "covariances_"))
    ours = Mixtures(3, 2, 4, full=covariance == "full").double().requires_grad_(False)
    ours.assign(*map(torch.tensor, parts))
    return peers, ours


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_log_density_per_step_is_scikit_learns_whatever_the_padding_and_the_chunks(covariance, monkeypatch):
    monkeypatch.setattr(gmm, "STEPS_AT_ONCE", 12)
    monkeypatch.setattr(gmm, "MIXTURES_AT_ONCE", 2)
    peers, ours = peers_and_ours(covariance)
    values, lengths = torch.randn(3, 10, 4, dtype=torch.float64), [10, 1, 7]
    values[2, 0] = 300  # So far away that its density is zero in floating point.
    expected = [[peer.score(song[:n].numpy()) for peer in peers] for song, n in zip(values, lengths, strict=True)]
    np.testing.assert_allclose(ours(Steps(values, torch.tensor(lengths))), expected, rtol=1e-9)


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_gradients_match_finite_differences(covariance):
    _, ours = peers_and_ours(covariance)
    values = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda values: ours(Steps(values, torch.tensor([3, 2]))), values)
