import numpy as np
import pytest
from sklearn.decomposition import PCA

from collannot_torch.library.web.catalogue import principal_plane


def test_the_map_is_the_first_two_principal_components():
    scores = np.random.default_rng(0).random((50, 6)) * np.linspace(0.2, 1, 6)
    points, _ = principal_plane(scores)
    for ours, theirs in zip(points.T, PCA(2).fit_transform(scores).T, strict=True):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) == pytest.approx(1)
        assert [ours.min(), ours.max()] == pytest.approx([0, 1])


@pytest.mark.parametrize("shape", [(1, 4), (5, 4), (5, 1)])
def test_songs_that_do_not_differ_lie_in_the_middle(shape):
    assert principal_plane(np.full(shape, 0.3))[0] == pytest.approx(0.5)
