import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.distributions import MultivariateNormal, kl_divergence

from collannot_torch.features.streams import Steps
from collannot_torch.models.distances import divergence_terms, euclidean, semantic, tempo, timbre


def gaussian_of(frames):
    return torch.cat([frames.mean(0), frames.T.cov(correction=0).flatten()])


@pytest.mark.parametrize(("distance", "metric"), [(euclidean, "euclidean"), (semantic, "correlation")])
def test_euclidean_and_pearson_distances_are_scipys(distance, metric):
    queries, references = torch.rand(4, 7), torch.rand(9, 7)
    np.testing.assert_allclose(distance(queries, references), cdist(queries, references, metric), atol=1e-5)


def test_timbre_is_the_log_of_the_symmetric_kullback_leibler_divergence():
    songs = [torch.randn(50, 3) @ (torch.eye(3) + 0.2 * torch.randn(3, 3)) + 100 + torch.randn(3) for _ in range(4)]
    terms = divergence_terms(Steps.single(torch.stack([gaussian_of(song) for song in songs])))
    normals = [MultivariateNormal(song.mean(0), song.T.cov(correction=0)) for song in songs]
    expected = torch.tensor([[kl_divergence(p, q) + kl_divergence(q, p) for q in normals] for p in normals])
    torch.testing.assert_close(timbre(terms, terms), expected.log1p(), atol=2e-3, rtol=0)


def test_sections_merge_into_the_gaussian_of_the_whole_song():
    sections = torch.randn(2, 40, 3) + torch.randn(2, 1, 3)
    padded = torch.stack([*map(gaussian_of, sections), torch.ones(12)])[None]
    whole = Steps.single(gaussian_of(sections.flatten(0, 1))[None])
    merged = divergence_terms(Steps(padded, torch.tensor([2])))
    torch.testing.assert_close(merged, divergence_terms(whole), atol=1e-4, rtol=1e-4)


def test_a_steady_sound_is_far_from_others_but_not_infinitely():
    terms = divergence_terms(Steps.single(torch.stack([gaussian_of(torch.ones(9, 3)), gaussian_of(torch.randn(9, 3))])))
    distances = timbre(terms, terms)
    assert distances.diagonal().max() < 1e-3
    assert 5 < distances[0, 1] < 50


def test_tempo_forgives_whole_multiples_and_is_stricter_about_higher_ones():
    others = torch.tensor([60.0, 120, 30, 180, 66, 126, 186, 90])[:, None]
    expected = torch.tensor([[0, 0, 0, 0, 0.1, 0.2, 0.4, 0.5]])
    torch.testing.assert_close(tempo(torch.tensor([[60.0]]), others), expected, atol=1e-5, rtol=0)
    assert tempo(torch.zeros(1, 1), others).isfinite().all()
