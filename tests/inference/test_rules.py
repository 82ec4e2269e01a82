from dataclasses import replace

import onnxruntime
import pytest
import torch
from torch.testing import assert_close

from collannot_torch import CRF, Category, CollannotError, Decoder, Evidence, MeanField, Potentials, Vocabulary
from collannot_torch.inference import Rules
from scripts.benchmarks.decoding import solve_exactly, taxonomy
from tests.inference.brute_force import (
    every_score,
    keeps_counts,
    keeps_rules,
    random_potentials,
    true_best,
    vocabulary_of,
)

RULED = replace(
    vocabulary_of((4, 1, 2), (4, 0, 2), (3, 1, 2)),
    implies=(("c1.0", "c0.0"), ("c1.1", "c0.1"), ("c1.2", "c1.0"), ("c1.3", "c0.2"), ("c1.3", "c2.1")),
    excludes=(("c2.0", "c2.1"), ("c0.0", "c0.1"), ("c0.3", "c2.2")),
)
GATED = replace(
    RULED,
    categories=(
        Category("kind", ("Music", "Speech"), 1, 1),
        *RULED.categories,
        Category("tempo", ("Slow", "Moderate", "Fast"), 0, 1, "bpm", (90, 130)),
        Category("tonality", ("Major", "Minor"), 0, 1, "key"),
    ),
    prerequisite="kind.Music",
)


def evidence_from_a_true_annotation(vocabulary, songs, share=0.25):
    present = true_best(vocabulary, random_potentials(vocabulary, songs))
    return Evidence(present, torch.rand(present.shape) < share)


@pytest.mark.parametrize("kind", [{}, {"strength": 0.5}, {"strength": 1, "per_song": True}], ids=str)
@pytest.mark.parametrize("with_evidence", [False, True])
def test_decoding_finds_the_best_annotation_that_keeps_the_rules(kind, with_evidence):
    potentials = random_potentials(RULED, songs=60, **kind)
    evidence = evidence_from_a_true_annotation(RULED, 60) if with_evidence else None
    assert not keeps_rules(RULED, Decoder(replace(RULED, implies=(), excludes=()))(potentials, evidence)).all()
    assert torch.equal(Decoder(RULED)(potentials, evidence), true_best(RULED, potentials, evidence))


def test_decoding_under_a_taxonomy_matches_an_integer_program():
    vocabulary = taxonomy(10, 6)
    potentials = Potentials(2 * torch.randn(25, len(vocabulary)) - 2)
    assert torch.equal(Decoder(vocabulary)(potentials), solve_exactly(vocabulary, potentials)[0])


def test_conflicts_are_fewest_among_the_annotations_that_keep_the_rules():
    potentials, conflicts = random_potentials(RULED, songs=40), (torch.rand(11, 11) < 0.6).triu(1)
    annotations, scores = every_score(RULED, potentials)
    clashes = ((annotations @ conflicts.double()) * annotations).sum(1)
    expected = annotations[(scores - 1000 * clashes).argmax(1)].bool()
    assert torch.equal(Decoder(RULED, conflicts)(potentials), expected)


@pytest.mark.parametrize("value", [0, 1, -3e38, torch.inf, torch.nan])
def test_counts_and_rules_hold_for_any_number_and_when_the_search_is_cut_short(value, monkeypatch):
    monkeypatch.setattr("collannot_torch.inference.decoder.NODES", 0)
    chosen = Decoder(RULED)(Potentials(torch.where(torch.rand(30, 11) < 0.7, value, 0.5)))
    assert (keeps_counts(RULED, chosen) & keeps_rules(RULED, chosen)).all()


def test_evidence_stands_even_against_a_rule():
    present, known = torch.zeros(2, 1, 11, dtype=torch.bool)
    present[0, [3, 4]], known[0, :5] = True, True
    chosen = Decoder(RULED)(Potentials(torch.ones(1, 11)), Evidence(present, known))
    assert torch.equal(chosen[known], present[known])


def test_only_songs_with_the_prerequisite_get_other_labels_whatever_their_scores():
    unary, coupling = random_potentials(GATED, songs=40, strength=0.5)
    chosen = Decoder(GATED)(Potentials(unary, coupling))
    is_music = unary[:, 0] > unary[:, 1]
    assert torch.equal(chosen[:, 0], is_music)
    assert not chosen[~is_music, 2:].any()
    expected = true_best(RULED, Potentials(unary[:, 2:13], coupling[2:13, 2:13]))
    assert torch.equal(chosen[is_music, 2:13], expected[is_music])


def test_a_known_label_brings_what_it_implies_and_the_prerequisite():
    given = torch.tensor([[name == "c1.2" for name in GATED.names]])
    potentials, evidence = Potentials(torch.tensor([[-9.0, 9] + [-1] * 16])), Evidence(given, given)
    certain = MeanField(GATED)(potentials, evidence).sigmoid()[0] == 1
    assert [GATED.names[place] for place in certain.nonzero()] == ["kind.Music", "c0.0", "c1.0", "c1.2"]
    assert Decoder(GATED)(potentials, evidence)[0, certain].all()


@pytest.mark.parametrize("share", [0, 0.25])
def test_probabilities_keep_the_rules(share):
    potentials = random_potentials(GATED, songs=300, scale=3, strength=0.5)
    evidence = Evidence(Decoder(GATED)(random_potentials(GATED, songs=300)), torch.rand(300, 18) < share)
    evidence.known[:, 13:] = False
    p = dict(zip(GATED.names, MeanField(GATED)(potentials, evidence).sigmoid().T, strict=True))
    assert all((p[a] <= p[b]).all() for a, b in GATED.implies)
    assert all((p[a] + p[b] <= 1 + 1e-6).all() for a, b in GATED.excludes)
    assert all((p[name] <= p["kind.Music"]).all() for name in GATED.names[2:])


def test_probabilities_that_keep_the_rules_are_only_multiplied_by_that_of_the_prerequisite():
    p = torch.tensor([[0.8, 0.2, 0.5, 0.4, 0.6, 0.1, 0.3, 0.2, 0.1, 0.3, 0.5, 0.4, 0.7, *[0.1] * 5]])
    assert_close(Rules(GATED).probabilities(p.logit()).sigmoid(), torch.cat([p[:, :2], 0.8 * p[:, 2:]], 1))


@pytest.mark.parametrize("likelihood", [False, True])
def test_a_song_without_the_prerequisite_teaches_only_that(likelihood):
    logits, present = torch.randn(1, 18, requires_grad=True), torch.arange(18)[None] == 1
    loss = CRF(GATED).loss(logits, present, likelihood=likelihood)
    loss.backward()
    assert_close(loss * (2 if likelihood else 1), -logits[0, :2].log_softmax(0)[1])
    assert logits.grad[0, 2:].abs().max() < 1e-6


def test_tempo_and_tonality_words_follow_from_the_facts_in_tensors_as_in_names():
    facts = [(89.9, 0, "C major"), (90, 12, "C minor"), (130, 23, "B minor"), (0, -1, None), (120, 11, "B major")]
    bpm, key, key_names = zip(*facts, strict=True)
    chosen = torch.ones(5, 18, dtype=torch.bool)
    chosen[4, 0] = False
    scores, chosen = Rules(GATED).follow(torch.full((5, 18), 0.9), chosen, torch.tensor(bpm), torch.tensor(key))
    words = [[GATED.labels[13 + place][1] for place in row.nonzero()] for row in chosen[:, 13:]]
    assert words == [["Slow", "Major"], ["Moderate", "Minor"], ["Fast", "Minor"], [], []]
    by_name = [GATED.following(*pair) for pair in zip(bpm[:4], key_names[:4], strict=True)]
    assert [labels["tempo"] + labels["tonality"] for labels in by_name] == words[:4]
    assert_close(scores[:4, 13:], 0.9 * chosen[:4, 13:])


def test_a_vocabulary_of_values_alone_has_nothing_to_infer():
    nothing, logits = Vocabulary(()), torch.zeros(3, 0)
    assert CRF(nothing)(logits).shape == Decoder(nothing)(Potentials(logits)).shape == (3, 0)
    assert CRF(nothing).loss(logits, logits) == 0


def test_a_label_that_its_rules_forbid_is_refused():
    with pytest.raises(CollannotError, match=r"c1\.0 can never be chosen"):
        Decoder(replace(RULED, excludes=(("c1.0", "c0.0"),)))


def test_exported_programs_decide_as_python_does_for_any_batch(tmp_path):
    class Decision(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rules, self.decoder = Rules(GATED), Decoder(GATED, torch.rand(18, 18) < 0.05)

        def forward(self, logits):
            log_odds = self.rules.probabilities(logits)
            return log_odds.sigmoid(), self.decoder(Potentials(log_odds))

    decision, path = Decision().eval(), tmp_path / "decision.onnx"
    program = torch.export.export(decision, (torch.randn(3, 18),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.onnx.export(program, f=path, verbose=False)
    program.example_inputs = None  # With its example, a program refuses a batch of one.
    loaded = program.module()
    session = onnxruntime.InferenceSession(path)
    for logits in (torch.randn(1, 18), torch.randn(200, 18) + 1, torch.zeros(2, 18)):
        assert torch.equal(loaded(logits)[1], decision(logits)[1])
        scores, chosen = map(torch.from_numpy, session.run(None, {"logits": logits.numpy()}))
        assert_close(scores, decision(logits)[0])
        assert torch.equal(chosen, decision(logits)[1])
