import math
import weakref
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping
from torch.overrides import TorchFunctionMode

from collannot_torch.features import streams
from collannot_torch.training import Corpus, ExpectationMaximisation, SongDataModule, duan, prepare, train
from collannot_torch.training.data import Targets
from collannot_torch.training.datamodule import VECTORS
from collannot_torch.training.em import log_priors, states_of
from tests.training.songs import QUIET, collection, label_table, mean_auc, quick, with_beats

LOSSES = ("likelihood", "marginal")
PRESENT = torch.tensor([[1, 0], [0, 1], [1, 0], [1, 1], [1, 0]]).bool()
KNOWN = torch.tensor([[1, 1], [1, 1], [1, 1], [1, 1], [1, 0]]).bool()


def fitted(corpus, *overrides, batch_size=64):
    """The model with its mixtures, and the training songs' cross-fitted vectors."""
    module, data = prepare(SongDataModule(corpus, batch_size=batch_size), quick("duan-crf", *overrides))
    return module.tagger.model.cpu().requires_grad_(False), data.train.songs.streams[VECTORS]


def test_a_pair_is_unknown_if_either_label_is_and_priors_count_only_known_songs():
    states = states_of(PRESENT, KNOWN, torch.tensor([[0, 1]]))
    assert states.of_songs.tolist() == [[1, 2, 6], [0, 3, 5], [1, 2, 6], [1, 3, 7], [1, 8, 8]]
    expected = [1.5 / 6, 4.5 / 6, 2.5 / 5, 2.5 / 5, 0.5 / 6, 1.5 / 6, 2.5 / 6, 1.5 / 6]
    assert log_priors(states, 2).exp().tolist() == pytest.approx(expected)


def test_anchors_of_training_songs_do_not_give_away_labels_that_cannot_be_heard():
    table = label_table(80)
    corpus = Corpus(table, [{"features": torch.randn(60) + torch.randn(10, 60)} for _ in table.songs])
    model, cross_fitted = fitted(corpus)
    fitted_on = model.encode(streams.collate(corpus.songs))
    assert mean_auc(table, fitted_on[:, :5]) > 0.9
    assert mean_auc(table, cross_fitted[:, :5]) < 0.65
    torch.testing.assert_close(cross_fitted[:, 5:], fitted_on[:, 5:])


def test_a_song_whose_label_is_unknown_shapes_neither_of_its_mixtures(monkeypatch):
    monkeypatch.setattr(duan, "PSEUDO_STEPS", 1e-9)
    corpus = collection()
    model, table = fitted(corpus, "gmm.components=1")[0], corpus.table
    beats = streams.collate(corpus.songs)["features"]
    beats = beats._replace(values=model.projection(beats.values))
    likelihoods = model.mixtures(beats)
    for state, rows in ((6, table.known[:, 3] & ~table.present[:, 3]), (7, table.present[:, 3])):
        own = beats.values[rows][beats.mask[rows]]
        normal = torch.distributions.Normal(own.mean(0), own.std(0, correction=0))
        expected = beats._replace(values=normal.log_prob(beats.values)).mean().sum(1)
        torch.testing.assert_close(likelihoods[:, state], expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("name", ["duan-collective-gmm", "duan-collective-crf"])
def test_labels_with_one_song_none_or_all_get_sensible_probabilities(name):
    corpus = collection()
    present, known = corpus.table.present.copy(), corpus.table.known.copy()
    present[:, :3] = [True, False, False]
    present[0, :3] = [False, True, False]
    present[:, 3] = known[:, 3]
    corpus = replace(corpus, table=replace(corpus.table, present=present))
    scores, chosen, _ = train(corpus, quick(name, "crf.steps=25")).predict(collection(seed=1).songs)
    assert scores.isfinite().all()
    assert (scores.mean(0)[:4] - torch.tensor([1, 0, 0, 1])).abs().max() < 0.1
    assert (chosen[:, :4] == torch.tensor([1, 0, 0, 1])).float().mean() > 0.95


def test_a_pair_state_that_no_song_has_is_not_chosen():
    table = label_table(48)
    table.present[:, 4] = table.known[:, 4] & ~table.present[:, 3]
    table = table.subset(table.known.all(1))
    tagger = train(with_beats(table), quick("duan-collective-gmm"))
    assert [3, 4] in tagger.model.readout.edges.tolist()
    assert tagger.predict(with_beats(table, seed=1).songs).chosen[:, 3:].sum(1).tolist() == [1] * len(table)


@pytest.mark.parametrize(("evidence", "noise", "expected"), [(0.01, 0.0, math.inf), (0.0, 0.1, 3)])
def test_beats_count_in_full_only_where_that_does_not_drown_the_prior(evidence, noise, expected):
    table = label_table(200)
    table.present[:, :3] = np.eye(3)[np.random.default_rng(0).choice(3, 200, p=[0.8, 0.1, 0.1])]
    table.present[:, 3:] = False
    corpus, present = with_beats(table), torch.tensor(table.present)
    module = ExpectationMaximisation(SongDataModule(corpus), quick("duan-gmm"))
    model, labels = module.model, Targets.of(corpus, torch.device("cpu"))
    per_beat = evidence * torch.stack([~present, present], 2).flatten(1) + noise * torch.randn(200, 10)
    module._choose_most_beats(model, per_beat, torch.full((200,), 1000), labels)
    assert model.most_beats == expected


def test_edges_can_depend_on_the_song():
    tagger, new = train(collection(), quick("duan-collective-crf", "crf.feature_edges=true")), collection(seed=1)
    coupling = tagger.model(streams.collate(new.songs, tagger.device)).potentials.coupling
    assert coupling.shape == (48, 5, 5)
    assert coupling.std(0).max() > 0
    assert mean_auc(new.table, tagger.predict(new.songs).scores) > 0.95


def test_equation_5_as_printed_and_the_likelihood_of_equation_8_can_be_chosen():
    new = collection(seed=1)
    printed = train(collection(), quick("duan-gmm", "gmm.most_beats=inf"))
    assert printed.model.most_beats == math.inf
    likelihood, marginal = (train(collection(), quick("duan-collective-crf", f"crf.loss={loss}")) for loss in LOSSES)
    assert not torch.allclose(likelihood.model.readout.edge_bias, marginal.model.readout.edge_bias, atol=0.01)
    assert min(mean_auc(new.table, tagger.predict(new.songs).scores) for tagger in (printed, likelihood)) > 0.95


@pytest.mark.filterwarnings("ignore")
def test_em_runs_in_a_users_trainer_until_held_out_songs_gain_no_more():
    data, new = SongDataModule(collection(), batch_size=8, valid_share=0.2), collection(seed=1)
    module = ExpectationMaximisation(data, quick("duan-collective-gmm"))
    stop = EarlyStopping("em/valid loss", min_delta=0.01, patience=1)
    trainer = Trainer(max_epochs=50, callbacks=stop, precision="bf16-mixed", accumulate_grad_batches=2, **QUIET)
    trainer.fit(module, data)
    assert 1 < trainer.current_epoch < 20
    assert mean_auc(new.table, module.to_tagger(data).predict(new.songs).scores) > 0.9


class LongSongs(Sequence):
    """Made when they are asked for."""

    def __len__(self):
        return 100

    def __getitem__(self, row):
        return {"features": torch.from_numpy(np.random.default_rng(range(100)[row]).random((1000, 16), np.float32))}


class PeakMemory(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.alive, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for tensor in (result, *args):
            if isinstance(tensor, torch.Tensor):
                self.alive[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self.alive.values()))
        return result


def test_fitting_mixtures_holds_a_small_part_of_the_beats_at_a_time(monkeypatch):
    monkeypatch.setattr(streams, "BATCH_VALUES", 16_000)
    monkeypatch.setattr(duan, "BACKGROUND_POINTS", 500)
    monkeypatch.setitem(duan.PRODUCT_VALUES, "cpu", 50_000)
    with PeakMemory() as memory:
        fitted(Corpus(label_table(100), LongSongs()), "gmm.iterations=1", batch_size=4)
    one_song = 1000 * 16 * 4
    assert one_song < memory.peak < 20 * one_song
