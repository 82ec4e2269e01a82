import numpy as np
import pytest
import torch
from sklearn.mixture import GaussianMixture

from collannot_torch.features.streams import Steps
from collannot_torch.models import mixtures
from collannot_torch.models.mixtures import Mixtures, coefficients_of


def peers_and_ours(covariance):
    random = np.random.default_rng(0)
    clouds = [random.normal(size=(60, 4)) @ random.normal(size=(4, 4)) + shift for shift in range(3)]
    peers = [GaussianMixture(2, covariance_type=covariance, init_params="random", random_state=0) for _ in clouds]
    peers = [peer.fit(cloud) for peer, cloud in zip(peers, clouds, strict=True)]
    parts = (np.stack([getattr(peer, name) for peer in peers]) for name in ("weights_", "means_", "covariances_"))
    ours = Mixtures()
    ours.coefficients = coefficients_of(*map(torch.tensor, parts))
    return peers, ours


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_log_density_per_step_is_scikit_learns_whatever_the_padding_and_the_chunks(covariance, monkeypatch):
    monkeypatch.setattr(mixtures, "STEPS_AT_ONCE", 12)
    monkeypatch.setattr(mixtures, "MIXTURES_AT_ONCE", 2)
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
