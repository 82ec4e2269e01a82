import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale, scale

from collannot_torch.errors import CollannotError
from collannot_torch.models.layers import OUTLIER, Standardise
from collannot_torch.training.moments import Moments, fit_projection, fit_standardise


@pytest.fixture
def rows():
    """Correlated columns of very different sizes, one of them far from zero and the last constant."""
    varying = torch.randn(300, 8) @ torch.randn(8, 8) * torch.logspace(-3, 3, 8) + 1e4 * torch.eye(8)[4]
    return torch.cat([varying, torch.full((300, 1), 0.1)], 1)


@pytest.mark.parametrize(("spread", "scaler", "variance"), [("deviation", scale, 0.95), ("range", minmax_scale, 0.75)])
def test_streamed_pca_is_scikit_learns(rows, spread, scaler, variance):
    moments = Moments(rows.split(70), with_covariance=True)
    projection = fit_projection(moments, getattr(moments, spread), variance)
    ours, expected = projection(rows).numpy(), PCA(variance).fit_transform(scaler(rows[:, :-1].double().numpy()))
    assert ours.shape == expected.shape
    np.testing.assert_allclose(ours * np.sign((ours * expected).sum(0)), expected, atol=1e-3)
    assert not projection.basis[-1].any()


def test_keeping_all_the_variance_keeps_no_empty_component(rows):
    moments = Moments([torch.cat([rows[:, :3], rows[:, :3]], 1)], with_covariance=True)
    projection = fit_projection(moments, moments.deviation, 1.0)
    assert projection.basis.shape == (6, 3)


def test_standardising_is_scikit_learns_with_outliers_clipped(rows):
    standardise = Standardise(9)
    fit_standardise(standardise, Moments(rows.split(70)))
    np.testing.assert_allclose(standardise(rows), scale(rows.double().numpy()).clip(-OUTLIER, OUTLIER), atol=1e-3)
    assert standardise(torch.full((9,), 1e9)).tolist() == [OUTLIER] * 8 + [0]


def test_identical_songs_are_refused():
    moments = Moments([torch.ones(5, 3)], with_covariance=True)
    with pytest.raises(CollannotError, match="same features"):
        fit_projection(moments, moments.deviation, 0.95)
