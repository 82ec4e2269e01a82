from dataclasses import replace

import pytest
import torch

from collannot_torch import Decoder, Evidence, Potentials
from scripts.benchmarks.decoding import CONFIGS, learn_potentials, load_cal500, solve_exactly
from tests.inference.brute_force import (
    LARGE,
    SMALL,
    TABLE_1,
    every_score,
    keeps_counts,
    random_potentials,
    true_best,
    vocabulary_of,
)

ODD = vocabulary_of((1, 1, 1), (3, 0, 0), (3, 3, 3), (5, 0, 9))
VOCABULARIES = pytest.mark.parametrize("vocabulary", [SMALL, LARGE, ODD], ids=["small", "large", "odd"])


def pairs(labels, *chosen):
    mask = torch.zeros(labels, labels, dtype=torch.bool)
    for pair in chosen:
        mask[pair] = True
    return mask


@VOCABULARIES
@pytest.mark.parametrize(
    "kind",
    [{}, {"strength": 1}, {"scale": 3000, "strength": 3000, "per_song": True}, {"scale": 1e-6, "strength": 1e-6}],
    ids=["uncoupled", "shared", "huge", "tiny"],
)
@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_decoding_finds_the_best_annotation_given_the_evidence(vocabulary, kind, share):
    potentials = random_potentials(vocabulary, **kind)
    shape = potentials.unary.shape
    evidence = Evidence(torch.rand(shape) < torch.rand(shape[0], 1), torch.rand(shape) < share) if share else None
    assert torch.equal(Decoder(vocabulary)(potentials, evidence), true_best(vocabulary, potentials, evidence))


@pytest.mark.parametrize("vocabulary", [TABLE_1, vocabulary_of((14, 1, 5), (38, 1, 10), (2, 1, 1))], ids=["1", "2"])
def test_decoding_matches_an_integer_program(vocabulary):
    unary, coupling = random_potentials(vocabulary, songs=30, strength=1.5, per_song=True)
    sparse = (torch.rand(coupling.shape) < 0.07).triu()
    potentials = Potentials(unary, coupling * (sparse | sparse.mT))
    assert (Decoder(vocabulary)(potentials) != solve_exactly(vocabulary, potentials)[0]).any(1).sum() <= 1


@pytest.mark.parametrize("config", CONFIGS)
def test_decoding_matches_an_integer_program_on_cal500(data, config):
    corpus = load_cal500(data).subset(range(0, 502, 3))
    corpus = replace(corpus, songs=[{name: beats[::8] for name, beats in song.items()} for song in corpus.songs])
    potentials = learn_potentials(corpus, config, ["gmm.components=2", "gmm.iterations=3", "crf.steps=20"])
    vocabulary = corpus.table.vocabulary
    chosen = Decoder(vocabulary)(potentials)
    assert keeps_counts(vocabulary, chosen).all()
    assert (chosen == solve_exactly(vocabulary, potentials)[0]).all(1).float().mean() >= 0.99


@pytest.mark.parametrize("value", [0, 1, -1, 3e38, -3e38, torch.inf, -torch.inf, torch.nan])
@pytest.mark.parametrize("coupled", [False, True])
def test_counts_hold_for_ties_and_any_number(value, coupled, monkeypatch):
    monkeypatch.setattr("collannot_torch.inference.decoder.NODES", 0)
    unary = torch.where(torch.rand(6, 50) < torch.linspace(0.2, 1, 6)[:, None], value, 0.0)
    coupling = torch.full((50, 50), float(value)).fill_diagonal_(0) if coupled else None
    for conflicts in (None, torch.rand(50, 50) < 0.1):
        assert keeps_counts(TABLE_1, Decoder(TABLE_1, conflicts)(Potentials(unary, coupling))).all()


@pytest.mark.parametrize("coupling", [None, torch.zeros(12, 12)])
def test_a_label_that_gains_nothing_is_chosen_only_to_fill_a_count(coupling):
    assert Decoder(SMALL)(Potentials(torch.zeros(1, 12), coupling))[0].nonzero()[:, 0].tolist() == [0, 5]


@pytest.mark.parametrize("strength", [None, 1])
def test_decoding_finds_the_best_annotation_without_conflicts(strength):
    potentials = random_potentials(SMALL, songs=40, strength=strength)
    conflicts = pairs(12, (0, 1), (0, 5), (2, 6), (6, 8), (3, 11), (9, 10), (4, 7))
    annotations, scores = every_score(SMALL, potentials)
    clashes = ((annotations @ conflicts.double()) * annotations).any(1)
    expected = annotations[scores.masked_fill(clashes, -torch.inf).argmax(1)].bool()
    assert torch.equal(Decoder(SMALL, conflicts)(potentials), expected)


def test_conflicts_yield_to_counts_and_evidence():
    decoder = Decoder(vocabulary_of((2, 2, 2), (3, 0, 3)), pairs(5, (0, 1), (2, 3), (3, 4)))
    given = torch.tensor([[False, False, True, True, False]])
    assert decoder(Potentials(torch.ones(1, 5)), Evidence(given, given)).tolist() == [[True, True, True, True, False]]


@pytest.mark.parametrize("per_song", [False, True])
def test_a_song_depends_on_neither_its_batch_nor_the_random_state(per_song):
    unary, coupling = potentials = random_potentials(TABLE_1, songs=10, strength=3, per_song=per_song)
    state = torch.get_rng_state()
    decoder = Decoder(TABLE_1)
    decoder.search.songs_at_once = 4
    together = decoder(potentials)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(1)
    alone = [Decoder(TABLE_1)(Potentials(u[None], w)) for u, w in zip(unary, coupling.expand(10, -1, -1), strict=True)]
    assert torch.equal(together, torch.cat(alone))
    assert decoder(Potentials(unary[:0], coupling[:0] if per_song else coupling)).shape == (0, 50)


def test_decoding_leaves_its_input_unchanged_and_ignores_autocast():
    potentials = random_potentials(TABLE_1, strength=1, per_song=True)
    copies, expected = [tensor.clone() for tensor in potentials], Decoder(TABLE_1)(potentials)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(Decoder(TABLE_1)(potentials), expected)
    assert all(map(torch.equal, potentials, copies))


def test_a_category_too_large_to_search_whole_is_searched_among_its_best_labels():
    vocabulary = vocabulary_of((2, 1, 1), (300, 1, 3))
    unary, coupling = random_potentials(vocabulary, songs=2, strength=1)
    sparse = (torch.rand(coupling.shape) < 0.005).triu()
    potentials = Potentials(unary, coupling * (sparse | sparse.mT))
    assert torch.equal(Decoder(vocabulary)(potentials), solve_exactly(vocabulary, potentials)[0])


@pytest.mark.parametrize("per_song", [False, True])
def test_the_gpu_agrees_with_the_cpu(gpu, per_song):
    potentials = random_potentials(TABLE_1, songs=64, strength=0.3, per_song=per_song)
    decoder = Decoder(TABLE_1, pairs(50, (0, 20), (27, 40)))
    expected = decoder(potentials)
    assert torch.equal(decoder.to(gpu)(Potentials(*(tensor.to(gpu) for tensor in potentials))).cpu(), expected)
