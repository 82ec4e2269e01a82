from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsRegressor

from collannot_torch import Category, Vocabulary
from collannot_torch.config import KnnSettings, load_config
from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Steps
from collannot_torch.models import knn
from collannot_torch.models.header import Header, StreamShape
from collannot_torch.models.knn import Placement, WeightedVote, columns_of, nearest

DIMS = 4
TAGS = Vocabulary((Category("tags", tuple("abcdef"), 0, 6),))


def remember(count, unknown=0.0, **settings):
    config, sizes = replace(load_config("sordo-knn"), knn=KnnSettings(**settings)), {"songs": count, "components": DIMS}
    model = WeightedVote(Header(config, TAGS, layout(features=DIMS), False, sizes=sizes)).requires_grad_(False)
    model.pca, model.weights, model.known = torch.randn(count, DIMS), torch.ones(1), torch.rand(count, 6) >= unknown
    model.votes.copy_(model.known & (torch.rand(count, 6) < 0.2))
    return model


def ask(model, queries):
    output = model({"features": Steps.single(queries)})
    return output.potentials.unary.sigmoid().numpy(), (output.posterior.unary > 0).numpy()


def equation_1(model, distances):
    weights = np.array([1 if rank <= model.settings.neighbours else rank**-2 for rank in range(1, len(model.pca) + 1)])
    orders = np.argsort(distances.numpy(), 1)
    return (weights @ model.votes.numpy()[orders]) / (weights @ model.known.numpy()[orders])


@pytest.mark.parametrize(("columns", "count"), [(1, 1), (7, 7), (50, 3), (1001, 10), (1024, 16)])
def test_nearest_is_the_start_of_a_full_sort(columns, count):
    distance = torch.stack([torch.randperm(columns), torch.arange(columns), -torch.arange(columns)]).float()
    assert torch.equal(nearest(distance, count), distance.argsort(1)[:, :count])


@pytest.mark.parametrize(("neighbours", "threshold"), [(18, 0.2), (10, 0.4)])
def test_a_tag_needs_four_votes_among_scikit_learns_neighbours(neighbours, threshold):
    model, queries = remember(200, neighbours=neighbours, threshold=threshold), torch.randn(40, DIMS)
    peer = KNeighborsRegressor(neighbours).fit(model.pca.numpy(), model.votes.float().numpy())
    votes = (neighbours * peer.predict(queries.numpy())).round()
    assert {3, 4} <= set(votes.flat)
    np.testing.assert_array_equal(ask(model, queries)[1], votes >= 4)


@pytest.mark.parametrize(("songs", "unknown"), [(200, 0.0), (200, 0.4), (5, 0.0)])
def test_scores_are_equation_1_among_the_songs_that_know_the_label(songs, unknown, monkeypatch):
    monkeypatch.setattr(knn, "PAIRS_AT_ONCE", 1500)
    model, queries = remember(songs, unknown), torch.randn(20, DIMS)
    np.testing.assert_allclose(ask(model, queries)[0], equation_1(model, torch.cdist(queries, model.pca)), atol=1e-6)


def test_songs_past_the_ranked_ones_move_no_score_beyond_the_stated_bound(monkeypatch):
    monkeypatch.setattr(knn, "RANKED", 64)
    model, queries = remember(1000), torch.randn(20, DIMS)
    model.votes[:, 0] = (model.pca[:, 0] > 0).float()
    error = np.abs(ask(model, queries)[0] - equation_1(model, torch.cdist(queries, model.pca)))
    assert 0 < error.max() < 1 / (64 * 18)


def test_where_all_neighbours_abstain_farther_songs_decide():
    model = remember(50, neighbours=3)
    query = torch.zeros(1, DIMS)
    model.known[model.pca.norm(dim=1).argsort()[:3]] = False
    model.votes.copy_(model.known & torch.tensor([True, False] * 3))
    assert ask(model, query)[1].tolist() == [[True, False] * 3]


def test_a_held_out_song_gets_no_near_vote_from_its_own_artist():
    model, groups, rows = remember(200), torch.arange(200) // 4, torch.tensor([0, 17, 199])
    distances = torch.cdist(model.pca[rows], model.pca) + 1000 * (groups[rows, None] == groups)
    np.testing.assert_allclose(model.held_out(rows, groups)[:, :6], equation_1(model, distances), atol=1e-6)


def layout(**dims):
    return {name: StreamShape(width, 1) for name, width in dims.items()}


def hybrid(shapes, reads_audio=False):
    return Placement(Header(load_config("sordo-hybrid"), TAGS, shapes, reads_audio, sizes={"components": 2}))


def test_the_backbones_tags_are_the_high_level_descriptors_and_the_semantic_space():
    shapes = layout(descriptors=5, msd_embedding=7, msd_pooled=9, msd_tags=3, mtt_tags=4)
    streams = {name: Steps(torch.randn(2, 6, shape.dims), torch.tensor([6, 6])) for name, shape in shapes.items()}
    placement = hybrid(shapes, reads_audio=True)
    measured = placement.measure(streams)
    tags = torch.cat([streams["msd_tags"].values, streams["mtt_tags"].values], 2).sigmoid().mean(1)
    assert (placement.classifiers, list(placement.parts)) == (None, ["pca", "semantic"])
    torch.testing.assert_close(measured["semantic"], tags)
    torch.testing.assert_close(columns_of(measured), torch.cat([streams["descriptors"].values.mean(1), tags], 1))


def test_a_songs_tempo_is_the_median_of_its_own_sections():
    tempi = Steps(torch.tensor([[100.0, 200, 101, 0, 0]])[..., None], torch.tensor([3]))
    placement = hybrid(layout(descriptors=2, bpm=1))
    assert placement.measure({"descriptors": Steps.single(torch.ones(1, 2)), "bpm": tempi})["tempo"].item() == 101


@pytest.mark.parametrize(("stream", "width"), [("bpm", 2), ("mfcc_gaussian", 13)])
def test_a_stream_of_the_wrong_width_is_named(stream, width):
    with pytest.raises(CollannotError, match=f"{stream} has {width} values"):
        hybrid(layout(descriptors=2, **{stream: width}))
