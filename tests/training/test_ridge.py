import os
import subprocess
import sys

import numpy as np
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from collannot_torch.models.kernel import SHARPNESS, KernelRidge
from collannot_torch.training import ridge


def test_kernels_are_scikit_learns():
    queries, references = torch.randn(5, 7), torch.randn(9, 7)
    kernels = KernelRidge([3, 4], 1, 1).kernels(queries, references)
    for kernel, columns in zip(kernels, (slice(3), slice(3, 7)), strict=True):
        gamma = SHARPNESS / queries[:, columns].shape[1]
        np.testing.assert_allclose(kernel, rbf_kernel(queries[:, columns], references[:, columns], gamma), atol=1e-5)


def test_held_out_scores_are_those_of_refitting_without_each_group(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTY_FACTORS", (1.0,))
    features, targets, groups = torch.randn(300, 12), torch.randn(300, 2), torch.randint(15, (300,))
    rows = torch.arange(280)
    targets[280:] = 0
    weights, scores = ridge.solve(features, targets, rows, groups, torch.tensor(4.0))

    def refit(kept):
        return Ridge(4.0, fit_intercept=False).fit(features[kept].numpy(), targets[kept].numpy())

    np.testing.assert_allclose(weights.T, refit(rows).coef_, atol=1e-4)
    for group in range(15):
        inside, outside = rows[groups[rows] == group], rows[groups[rows] != group]
        np.testing.assert_allclose(scores[inside], refit(outside).predict(features[inside].numpy()), atol=1e-4)


LARGE_SYSTEMS = """
import torch
from collannot_torch.models.gmm import inverses
from collannot_torch.training import ridge

torch.manual_seed(0)
features, targets, rows = torch.randn(900, 300), torch.randn(900, 2), torch.arange(900)
matrices = features.view(3, 300, 300) @ features.view(3, 300, 300).mT + 300 * torch.eye(300)
results = []
for threads in (1, 2):
    torch.set_num_threads(threads)
    results.append(ridge.solve(features, targets, rows, rows // 300, torch.tensor(4.0)))
    torch.testing.assert_close(inverses(matrices) @ matrices, torch.eye(300).expand(3, -1, -1), atol=1e-4, rtol=0)
torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
"""


def test_artists_with_hundreds_of_songs_and_wide_covariances_are_solved_on_several_threads():
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    subprocess.run([sys.executable, "-c", LARGE_SYSTEMS], check=True, timeout=100, env=environment)


def test_the_mix_prefers_the_block_that_holds_the_labels_to_one_that_knows_the_artist():
    groups = torch.arange(240) // 6
    telling, artists, noise = torch.randn(240, 4), torch.randn(40, 30)[groups], torch.randn(240, 4)
    targets = 0.6 * telling + 0.6 * torch.randn(40, 4)[groups] + 0.4 * torch.randn(240, 4)
    songs = torch.cat([telling, artists, noise], 1)
    mix, _ = ridge.choose_mix(KernelRidge([4, 30, 4], 1, 1).kernels(songs, songs), targets, groups)
    assert mix[0] > 2 * mix[1] > 4 * mix[2]


def test_labels_known_for_different_songs_are_separate_tasks():
    known = torch.zeros(100, 5, dtype=torch.bool)
    known[:, 0], known[:95, 1], known[:50, 2], known[50:, 3] = True, True, True, True
    assert [task.tolist() for task in ridge.tasks_of(known)] == [[0, 1], [2], [3]]
