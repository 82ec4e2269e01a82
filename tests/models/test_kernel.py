import numpy as np
import pytest
import torch
from scipy.linalg import logm

from collannot_torch.config import KernelSettings
from collannot_torch.features.streams import collate
from collannot_torch.models import kernel
from collannot_torch.models.header import StreamShape

STATISTICS = ("mean", "change", "repetition", "covariance")


def by_numpy(name, song):
    centred = song - song.mean(0)
    variance = song.var(0) + kernel.FLOOR**2
    if name == "covariance":
        return logm(np.cov(song.T, bias=True) + kernel.FLOOR * np.eye(3))[np.triu_indices(3)]
    return {
        "mean": song.mean(0),
        "change": np.log(abs(song - np.roll(song, -1, 0)).mean(0) + kernel.FLOOR),
        "repetition": np.ravel([(centred * np.roll(centred, -lag, 0)).mean(0) / variance for lag in kernel.LAGS]),
    }[name]


@pytest.mark.parametrize("name", STATISTICS)
def test_a_statistic_of_a_padded_batch_is_numpys_of_each_song(name):
    songs = [torch.randn(length, 3) for length in (31, 11, 1)]
    steps = collate([{"beats": song} for song in songs])["beats"]
    steps.values[~steps.mask] = 99
    for row, song in zip(kernel.STATISTICS[name](steps), songs, strict=True):
        np.testing.assert_allclose(row, by_numpy(name, song.double().numpy()), atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (StreamShape(dims=40, steps=1), ["mean"]),
        (StreamShape(dims=768, steps=500), ["mean"]),
        (StreamShape(dims=40, steps=500), list(STATISTICS)),
    ],
)
def test_a_stream_gets_the_statistics_that_it_can_support(shape, expected):
    assert kernel.Statistics(shape, KernelSettings(STATISTICS)).names == expected
