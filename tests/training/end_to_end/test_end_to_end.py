from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from collannot_torch import Tagger
from collannot_torch.config import load_config
from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones.musicnn import load_musicnn
from collannot_torch.features.backbones.musicnn.log_mel import PATCH_SAMPLES
from collannot_torch.features.backbones.musicnn.weights import WHEEL_VARIABLE
from collannot_torch.labels import LabelTable
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.training import Corpus, run, train
from collannot_torch.training.end_to_end.batches import SongBatches
from collannot_torch.training.end_to_end.tuning import Tuning

VOCABULARY = Vocabulary((Category("pitch", ("low", "high"), 1, 1), Category("pulse", ("beating",), 0, 1)))


def config(*overrides):
    small = ("networks=msd", "epochs=2", "batch_size=8", "patches=1", *overrides)
    return load_config("end-to-end", ["crf.steps=20", "crf.learning_rate=0.3", *(f"end_to_end.{o}" for o in small)])


def table(count):
    rows = np.arange(count)
    present = np.stack([rows % 2 == 0, rows % 2 == 1, rows // 2 % 2 == 1], 1)
    return LabelTable(tuple(map(str, rows)), False, VOCABULARY, present, np.ones_like(present), rows // 4)


def sounds(labels):
    """A low or a high tone, steady or beating, for each song."""
    time = torch.arange(PATCH_SAMPLES) / 16_000
    high, beating = torch.tensor(labels.present[:, 1:]).T[..., None]
    tones = torch.sin(2 * torch.pi * (150 + 1000 * high) * (1 + 0.3 * torch.rand(high.shape)) * time)
    waveforms = tones * (-8 * beating * (3 * time).frac()).exp() + 0.01 * torch.randn(tones.shape)
    return 0.1 * waveforms / waveforms.std(1, keepdim=True)


def audio_corpus(count):
    return Corpus(table(count), [{"waveform": row[None]} for row in sounds(table(count))], config().features)


def feature_corpus(count, dims=3):
    labels = table(count)
    signal = torch.nn.functional.pad(torch.tensor(labels.present).float(), (0, dims - 3))
    return Corpus(labels, [{"features": row + 0.1 * torch.randn(3, dims)} for row in signal])


def auc(scores, present):
    return np.mean([(s[p, None] > s[~p]).mean() for s, p in zip(scores.detach().numpy().T, present.T, strict=True)])


@pytest.fixture(scope="module")
def trained(musicnn_wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("end-to-end")
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(WHEEL_VARIABLE, str(musicnn_wheel))
        patch.setenv("COLLANNOT_CACHE", str(folder / "cache"))
        corpus = audio_corpus(20)
        tagger = train(corpus, config(), run_folder=folder / "run")
        return SimpleNamespace(corpus=corpus, tagger=tagger, log=folder / "run", pretrained=load_musicnn("msd"))


def test_it_learns_to_tag_new_waveforms(trained):
    assert auc(trained.tagger.cpu()(sounds(table(8))), table(8).present) > 0.95


def test_the_front_end_moves_and_the_backbone_moves_a_little(trained):
    listener = trained.tagger.cpu().model.listeners["msd"]
    assert all(parameter.abs().max() > 1e-4 for parameter in listener.front_end.parameters())
    for before, after in zip(trained.pretrained.parameters(), listener.network.parameters(), strict=True):
        assert 0 < (after - before).norm() < 0.01 * before.norm()


def test_its_file_tags_without_the_pretrained_weights_and_gradients_reach_the_waveform(trained, tmp_path, monkeypatch):
    monkeypatch.setenv(WHEEL_VARIABLE, str(tmp_path / "absent.whl"))
    trained.tagger.save(tmp_path / "model.safetensors")
    waveforms = sounds(table(2)).requires_grad_()
    scores = Tagger.load(tmp_path / "model.safetensors", "cpu")(waveforms)
    torch.testing.assert_close(scores, trained.tagger.cpu()(waveforms))
    scores[:, 0].sum().backward()
    assert waveforms.grad.isfinite().all()
    assert waveforms.grad.any(1).all()


def test_the_log_follows_scores_and_the_front_end_from_before_the_first_epoch(trained):
    events = EventAccumulator(str(next(trained.log.iterdir()))).Reload()
    for name in ("held out/loss", "held out/AUC of pitch", "held out/F of pulse", "front end/msd shift"):
        assert [event.step for event in events.Scalars(name)] == [0, 1, 2]
    assert [event.value > 0 for event in events.Scalars("front end/msd shift")] == [False, True, True]
    assert len(events.Scalars("end-to-end/loss per label")) == 4


def test_an_interrupted_run_resumes_to_the_same_model(trained, musicnn_weights, tmp_path, monkeypatch):
    step, epochs = Tuning.training_step, []

    def interrupted_once(module, batch):
        epochs.append(module.current_epoch)
        if epochs == [0, 0, 1]:
            raise InterruptedError
        return step(module, batch)

    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Tuning, "training_step", interrupted_once)
    with pytest.raises(InterruptedError):
        train(trained.corpus, config(), run_folder=tmp_path)
    resumed = train(trained.corpus, config(), run_folder=tmp_path)
    assert epochs == [0, 0, 1, 1, 1]
    torch.testing.assert_close(resumed.cpu().state_dict(), trained.tagger.cpu().state_dict())


def test_on_given_features_attention_and_the_crf_learn_alone(caplog):
    tagger, new = train(feature_corpus(24), config()), feature_corpus(12)
    assert "no front end" in " ".join(caplog.messages)
    assert tagger.model.head.attention.all()
    assert auc(tagger.predict(new.songs).scores, new.table.present) > 0.95


def test_songs_that_calibrate_are_never_trained_on_nor_are_their_artists(monkeypatch):
    step, taught, held_out = Tuning.training_step, set(), set()

    def watched(module, batch):
        taught.update(module.job.groups[batch.rows].tolist())
        held_out.update(module.job.groups[module.held_out.job.watched].tolist())
        return step(module, batch)

    monkeypatch.setattr(Tuning, "training_step", watched)
    train(feature_corpus(32), config("epochs=1"))
    assert (len(taught), len(held_out), taught & held_out) == (7, 1, set())


def test_two_songs_are_enough():
    corpus = feature_corpus(2)
    assert train(corpus, config("epochs=1")).predict(corpus.songs).scores.isfinite().all()


def test_features_too_wide_for_the_head_are_refused():
    with pytest.raises(CollannotError, match="up to 8192 values per step"):
        train(feature_corpus(4, dims=9000), config())


def test_processes_share_each_batch_equally_and_hear_every_song():
    corpus, heard = feature_corpus(19), []
    for rank in range(3):
        launch, known = SimpleNamespace(rank=rank, processes=3), torch.tensor(corpus.table.known)
        job = SimpleNamespace(corpus=corpus, config=config(), run=launch, known=known, layout={"features": None})
        batches = SongBatches(job, SimpleNamespace(current_epoch=0))
        heard.append([batches[index].rows for index in range(len(batches))])
        assert [len(rows) for rows in heard[-1]] == [3, 2, 2]
    assert torch.cat([rows for share in heard for rows in share]).unique().tolist() == list(range(19))


def test_it_learns_in_mixed_precision_on_a_gpu(gpu, trained):
    assert auc(trained.tagger.to(gpu)(sounds(table(8)).to(gpu)).cpu(), table(8).present) > 0.95
