import numpy as np
import pytest
import torch
from sklearn.mixture import GaussianMixture

from collannot_torch import Category, Vocabulary
from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Steps, collate
from collannot_torch.labels import LabelTable
from collannot_torch.training import Corpus, ExpectationMaximisation, SongDataModule, duan, em
from collannot_torch.training.em import VARIANCE_FLOOR, Pieces
from collannot_torch.training.run import Run
from tests.training.songs import quick

DIMS = 3
OF_SONGS = np.array([[0, 2, 5], [0, 3, 5], [1, 2, 5], [1, 6, 5], [0, 6, 5], [1, 3, 5]])
"""Each song's state of three labels. State 4 has no songs, and 6 stands for unknown."""


@pytest.fixture
def songs(monkeypatch):
    """Of unequal lengths, and cut into many pieces and batches."""
    monkeypatch.setattr(em, "PIECE_STEPS", 32)
    monkeypatch.setitem(duan.PRODUCT_VALUES, "cpu", 2000)
    shear = torch.eye(DIMS) + 0.3 * torch.randn(DIMS, DIMS)
    return [torch.randn(n, DIMS) @ shear + 2 * torch.randint(2, (n, 1)) + torch.randn(DIMS) for n in range(50, 170, 21)]


def fit(songs, **settings):
    """The fitted module. The songs are replaced by their projections, which are what its mixtures describe."""
    vocabulary, known = Vocabulary((Category("tags", tuple("abc"), 0, 3),)), OF_SONGS < 6
    table = LabelTable(tuple("uvwxyz"), False, vocabulary, OF_SONGS % 2 == 1, known, np.arange(6))
    data = SongDataModule(Corpus(table, [{"beats": song} for song in songs]), batch_size=2)
    settings = {"components": 2, "iterations": 5, "variance": 1} | settings
    module = ExpectationMaximisation(
        data, quick("duan-gmm", *(f"gmm.{key}={value}" for key, value in settings.items()))
    )
    Run(device=torch.device("cpu")).fit(module, data, "mixtures", settings["iterations"])
    songs[:] = map(module.model.projection, songs)
    return module


def beats_of(songs, state, kept=range(6)):
    return torch.cat([songs[row] for row in kept if state in OF_SONGS[row]]).double().numpy()


def log_densities(module, points):
    """`(points, states)`."""
    return module.model.mixtures(Steps.single(torch.as_tensor(points).float())).numpy()


@pytest.mark.parametrize(("ours", "theirs"), [("diagonal", "diag"), ("full", "full")])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_from_the_same_start_every_state_gets_scikit_learns_mixture(songs, ours, theirs, monkeypatch):
    monkeypatch.setattr(duan, "PSEUDO_STEPS", 1e-9)
    monkeypatch.setattr(duan, "WHOLE_PASSES", 5)
    fitted = fit(songs, covariance=ours)
    means, squares = np.split((fitted.prior / duan.PSEUDO_STEPS).numpy()[:, 1:], [DIMS], 1)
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
        np.testing.assert_allclose(log_densities(fitted, beats)[:, state], expected, atol=2e-3)


def test_sketching_the_early_iterations_costs_next_to_no_likelihood(songs, monkeypatch):
    likelihoods = []
    for whole_passes in (duan.WHOLE_PASSES, 12):
        monkeypatch.setattr(duan, "WHOLE_PASSES", whole_passes)
        torch.manual_seed(0)
        fitted = fit(own := list(songs), iterations=12)
        likelihoods.append([log_densities(fitted, beats_of(own, state))[:, state].mean() for state in range(4)])
    assert likelihoods[0] != likelihoods[1]
    assert np.mean(likelihoods[0]) == pytest.approx(np.mean(likelihoods[1]), abs=0.03)


def test_without_a_fold_a_single_gaussian_is_that_of_the_other_songs(songs, monkeypatch):
    monkeypatch.setattr(duan, "PSEUDO_STEPS", 1e-9)
    fitted, points = fit(songs, components=1, iterations=1), songs[0].numpy()
    fitted.maximise(without_fold=fitted.folds[0])
    for state in (0, 1, 2):
        peer = GaussianMixture(covariance_type="diag", reg_covar=VARIANCE_FLOOR).fit(
            beats_of(songs, state, range(1, 6))
        )
        ours = log_densities(fitted, points)[:, state]
        np.testing.assert_allclose(ours, peer.score_samples(points), atol=2e-3)


def test_a_state_without_songs_describes_music_in_general(songs):
    fitted, beats = fit(songs), torch.cat(songs).numpy()
    general = GaussianMixture(2, covariance_type="diag", random_state=0).fit(beats).score(beats)
    assert log_densities(fitted, beats)[:, 4].mean() == pytest.approx(general, abs=0.1)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_fewer_beats_than_components_do_not_collapse_a_mixture(songs, covariance):
    songs[1], songs[5] = songs[1][:1], songs[5][:1]  # They are all that state 3 has.
    densities = log_densities(fit(songs, components=8, covariance=covariance), torch.cat(songs))
    assert densities[:, 3].max() < 2
    assert densities[:, 3].mean() > densities[:, 4].mean() - 2


def test_mixtures_too_large_for_memory_are_refused_with_what_to_change():
    with pytest.raises(CollannotError, match=r"too large to fit; lower gmm\.variance"):
        fit(list(torch.randn(6, 80, 400)), components=256, covariance="full")


@pytest.mark.parametrize("sketch", [False, True])
def test_pieces_hold_every_step_once_and_a_sketch_is_spread_over_its_song_and_weighs_as_much(sketch):
    lengths = [1, 700, em.PIECE_STEPS, em.PIECE_STEPS + 1, 30, 1000]
    beats = collate([{"beats": torch.arange(length)[:, None].float()} for length in lengths])["beats"]
    pieces = Pieces.cut(beats, torch.arange(6), torch.ones(6), sketch)
    for row, length in enumerate(lengths):
        weights = pieces.weights[pieces.rows == row]
        steps = pieces.points[pieces.rows == row][weights > 0][:, 0]
        assert weights.sum() == pytest.approx(length) and steps.mean() == pytest.approx(length / 2, abs=5)
        assert len(steps) <= em.PIECE_STEPS if sketch else steps.sort().values.tolist() == list(range(length))
