import numpy as np
import pytest
import torch

from collannot_torch.features.streams import Steps
from collannot_torch.features.texture import series


def padded(values: np.ndarray) -> Steps:
    """One row, followed by padding that would spoil any statistic that saw it."""
    rubbish = np.full((7, values.shape[1]), 1e3)
    return Steps(torch.tensor(np.concatenate([values, rubbish]))[None], torch.tensor([len(values)]))


def random(steps: int, dims: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(steps, dims))


@pytest.mark.parametrize("steps", [20, 21])
def test_halving_keeps_every_second_step_of_a_valid_convolution(steps):
    values = random(steps, 1)
    result, length = series.halved(padded(values))
    np.testing.assert_allclose(result[0, :length, 0], np.convolve(values[:, 0], [0.25, 0.5, 0.25], "valid")[::2])


def test_moving_average_sees_zeros_beyond_the_ends():
    values = random(20, 1)
    expected = np.convolve(values[:, 0], np.ones(5) / 5, "same")
    np.testing.assert_allclose(series.moving_average(padded(values), reach=2)[0, :20, 0], expected)


def test_interval_sums_of_products_count_both_directions():
    values = random(12, 6)
    expected = np.zeros(4)
    for t, i, j in np.ndindex(10, 6, 6):
        if abs(i - j) < 4:
            expected[abs(i - j)] += values[t, i] * values[t + 2, j] * (2 if i == j else 1) / 10
    pairs = series.products(padded(values), padded(values), lag=2)
    np.testing.assert_allclose(series.interval_sums(pairs, 4)[0], expected)


def test_dependencies_are_the_inverse_of_the_shrunk_correlations():
    values = random(200, 4).cumsum(1)
    expected = -np.linalg.inv(np.corrcoef(values.T) + 0.3 * np.eye(4))[np.triu_indices(4, 1)]
    np.testing.assert_allclose(series.dependencies(padded(values))[0], expected, atol=1e-3)
