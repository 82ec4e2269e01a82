import math
from itertools import product

import pytest
import torch

from collannot_torch.config import GmmSettings
from collannot_torch.inference import Decoder
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.models.gmm import GmmAnnotator

LABELS = 4
PAIRS = [(0, 1), (0, 3), (1, 2)]
ANNOTATIONS = list(product([0, 1], repeat=LABELS))
LENGTHS = torch.tensor([1, 5, 40])


def annotator(pairs, alpha=1.0):
    model = GmmAnnotator(GmmSettings(alpha=alpha))
    model.edges = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2)
    model.log_prior = torch.randn(2 * LABELS + 4 * len(pairs), dtype=torch.float64)
    model.most_beats = torch.tensor(math.inf)
    return model, torch.randn(len(LENGTHS), len(model.log_prior), dtype=torch.float64)


def log_of_equation_7(model, per_beat, beats):
    """`(songs, annotations)`, term by term."""
    joint = beats[:, None] * per_beat + model.log_prior
    singles, pairs = joint[:, : 2 * LABELS].view(-1, LABELS, 2), joint[:, 2 * LABELS :].unflatten(1, (-1, 2, 2))
    scores = [
        sum(singles[:, label, y[label]] for label in range(LABELS))
        + model.alpha * sum(pairs[:, pair, y[a], y[b]] for pair, (a, b) in enumerate(model.edges.tolist()))
        for y in ANNOTATIONS
    ]
    return torch.stack(scores, 1)


def scores_of(potentials):
    return torch.stack([potentials.score(torch.tensor(y).expand(len(LENGTHS), -1)) for y in ANNOTATIONS], 1)


@pytest.mark.parametrize(("pairs", "alpha"), [([], 1.0), (PAIRS, 1.0), (PAIRS, 0.3), (PAIRS, 0.0)])
def test_potentials_give_every_annotation_the_posterior_of_equations_4_to_7(pairs, alpha):
    model, per_beat = annotator(pairs, alpha)
    expected = log_of_equation_7(model, per_beat, LENGTHS).log_softmax(1)
    torch.testing.assert_close(scores_of(model.posterior(per_beat, LENGTHS)).log_softmax(1), expected)


def test_decoding_finds_the_allowed_annotation_that_equation_7_prefers():
    model, per_beat = annotator(PAIRS)
    vocabulary = Vocabulary((Category("one", ("a", "b"), 1, 1), Category("some", ("c", "d"), 1, 2)))
    allowed = torch.tensor([y[0] + y[1] == 1 and y[2] + y[3] >= 1 for y in ANNOTATIONS])
    best = log_of_equation_7(model, per_beat, LENGTHS).masked_fill(~allowed, -math.inf).argmax(1)
    assert torch.equal(Decoder(vocabulary)(model.posterior(per_beat, LENGTHS)), torch.tensor(ANNOTATIONS)[best].bool())


def test_a_long_song_counts_as_no_more_than_the_most_beats():
    model, per_beat = annotator(PAIRS)
    model.most_beats = torch.tensor(10.0)
    expected = log_of_equation_7(model, per_beat, torch.tensor([1, 5, 10])).log_softmax(1)
    torch.testing.assert_close(scores_of(model.posterior(per_beat, LENGTHS)).log_softmax(1), expected)
