import numpy as np
import pytest
import torch
from sklearn.mixture import GaussianMixture

from collannot_torch.config import GmmSettings
from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Steps
from collannot_torch.models.mixtures import Mixtures
from collannot_torch.training import em, pieces
from collannot_torch.training.em import VARIANCE_FLOOR, States, fit_mixtures
from collannot_torch.training.run import Run

DIMS = 3
OF_SONGS = torch.tensor([[0, 2], [0, 3], [1, 2], [1, 5], [0, 5], [1, 3]])
"""State 4 has no songs, and 5 stands for unknown."""
FOLDS = torch.tensor([0, 0, 0, 1, 1, 1])


@pytest.fixture
def songs(monkeypatch):
    """Of unequal lengths, and cut into many pieces and batches."""
    monkeypatch.setattr(pieces, "PIECE_STEPS", 32)
    monkeypatch.setitem(pieces.PRODUCT_VALUES, "cpu", 2000)
    monkeypatch.setitem(pieces.PRODUCTS_PER_BATCH, "cpu", 3)
    shear = torch.eye(DIMS) + 0.3 * torch.randn(DIMS, DIMS)
    return [torch.randn(n, DIMS) @ shear + 2 * torch.randint(2, (n, 1)) + torch.randn(DIMS) for n in range(50, 170, 21)]


def fit(songs, **settings):
    states, run = States(OF_SONGS, 5), Run(device=torch.device("cpu"))
    return fit_mixtures(iter(songs), states, FOLDS, GmmSettings(**{"components": 2, "iterations": 5} | settings), run)


def beats_of(songs, state, kept=range(6)):
    return torch.cat([songs[row] for row in kept if state in OF_SONGS[row]]).double().numpy()


def log_densities(coefficients, points):
    """`(points, states)`."""
    mixtures = Mixtures()
    mixtures.coefficients = coefficients
    return mixtures(Steps.single(torch.as_tensor(points).float())).numpy()


@pytest.mark.parametrize(("ours", "theirs"), [("diagonal", "diag"), ("full", "full")])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_from_the_same_start_every_state_gets_scikit_learns_mixture(songs, ours, theirs, monkeypatch):
    monkeypatch.setattr(em, "PSEUDO_STEPS", 1e-9)
    monkeypatch.setattr(em, "WHOLE_PASSES", 5)
    fitted = fit(songs, covariance=ours)
    means, squares = np.split((fitted.prior / em.PSEUDO_STEPS).numpy()[:, 1:], [DIMS], 1)
    if ours == "full":
        covariances = squares.reshape(-1, DIMS, DIMS) - np.einsum("ki,kj->kij", means, means)
        precisions = np.linalg.inv(covariances + VARIANCE_FLOOR * np.eye(DIMS))
    else:
        precisions = 1 / (squares - means**2 + VARIANCE_FLOOR)
    start = {"weights_init": [0.5, 0.5], "means_init": means, "precisions_init": precisions}
    for state in range(4):
        beats = beats_of(songs, state)
        peer = GaussianMixture(2, covariance_type=theirs, tol=0, max_iter=5, reg_covar=VARIANCE_FLOOR, **start)
        expected = peer.fit(beats).score_samples(beats)
        np.testing.assert_allclose(log_densities(fitted.fitted(), beats)[:, state], expected, atol=2e-3)


def test_sketching_the_early_iterations_costs_next_to_no_likelihood(songs, monkeypatch):
    likelihoods = []
    for whole_passes in (em.WHOLE_PASSES, 12):
        monkeypatch.setattr(em, "WHOLE_PASSES", whole_passes)
        torch.manual_seed(0)
        fitted = fit(songs, iterations=12).fitted()
        likelihoods.append([log_densities(fitted, beats_of(songs, state))[:, state].mean() for state in range(4)])
    assert likelihoods[0] != likelihoods[1]
    assert np.mean(likelihoods[0]) == pytest.approx(np.mean(likelihoods[1]), abs=0.03)


def test_without_a_fold_a_single_gaussian_is_that_of_the_other_songs(songs, monkeypatch):
    monkeypatch.setattr(em, "PSEUDO_STEPS", 1e-9)
    fitted, points = fit(songs, components=1, iterations=1), songs[0].numpy()
    for state in (0, 1, 3):
        peer = GaussianMixture(covariance_type="diag", reg_covar=VARIANCE_FLOOR).fit(beats_of(songs, state, [3, 4, 5]))
        ours = log_densities(fitted.fitted(without_fold=0), points)[:, state]
        np.testing.assert_allclose(ours, peer.score_samples(points), atol=2e-3)


def test_a_state_without_songs_describes_music_in_general(songs):
    beats = torch.cat(songs).numpy()
    general = GaussianMixture(2, covariance_type="diag", random_state=0).fit(beats).score(beats)
    assert log_densities(fit(songs).fitted(), beats)[:, 4].mean() == pytest.approx(general, abs=0.1)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_fewer_beats_than_components_do_not_collapse_a_mixture(songs, covariance):
    songs[1], songs[5] = songs[1][:1], songs[5][:1]  # They are all that state 3 has.
    densities = log_densities(fit(songs, components=8, covariance=covariance).fitted(), torch.cat(songs))
    assert densities[:, 3].max() < 2
    assert densities[:, 3].mean() > densities[:, 4].mean() - 2


def test_mixtures_too_large_for_memory_are_refused_with_what_to_change():
    with pytest.raises(CollannotError, match=r"too large to fit; lower gmm\.variance"):
        fit([torch.randn(2, 400)] * 6, components=256, covariance="full")
