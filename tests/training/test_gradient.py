"""The public modules in a user's own Trainer, and taggers under an ordinary optimiser."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import CSVLogger
from torch import nn

from collannot_torch import CRF, CollannotError, Tagger
from collannot_torch.features.streams import collate
from collannot_torch.inference.decision import Output
from collannot_torch.training import Corpus, GradientTraining, SongDataModule, fit, prepare, train
from tests.training.songs import QUIET, VOCABULARY, collection, label_table, mean_auc, quick

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NEW = collection(seed=1)


class Mine(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.crf = nn.Linear(6, len(VOCABULARY)), CRF(VOCABULARY)

    def forward(self, streams):
        return Output(self.crf.potentials(self.linear(streams["features"].mean())))


def mine(data, **options):
    return GradientTraining(Tagger(data.header(quick("fast", "model=custom")), Mine()), **options)


def test_a_users_module_trains_in_their_trainer_and_becomes_a_model_file(tmp_path):
    data = SongDataModule(collection(), batch_size=8, valid_share=0.2, num_workers=1, reveal=0.2)
    module, logger = mine(data, learning_rate=0.2), CSVLogger(tmp_path)
    stop = EarlyStopping("valid/AUC", mode="max", patience=2)
    options = {"precision": "bf16-mixed", "accumulate_grad_batches": 2, "logger": logger}
    (trainer := Trainer(max_epochs=40, callbacks=stop, **QUIET | options)).fit(module, data)
    assert trainer.current_epoch < 20 and "valid/loss" in (tmp_path / logger.log_dir / "metrics.csv").read_text()
    module.to_tagger(data).save(tmp_path / "mine.safetensors")
    tagger = Tagger.load(tmp_path / "mine.safetensors", model=Mine())
    assert mean_auc(NEW.table, tagger.predict(NEW.songs).scores) > 0.9
    with pytest.raises(CollannotError, match="module of its author's own"):
        Tagger.load(tmp_path / "mine.safetensors")


def test_the_tagger_is_that_of_the_best_epoch_and_only_the_named_parameters_learn():
    data = SongDataModule(collection(signal=0.0), batch_size=8, valid_share=0.3)
    tagger = mine(data).tagger
    module = GradientTraining(tagger, parameter_groups=[{"params": tagger.model.linear.parameters(), "lr": 1.0}])
    (trainer := Trainer(max_epochs=6, **QUIET)).fit(module, data)
    last = float(trainer.callback_metrics["valid/loss"])
    module.to_tagger(data)
    assert trainer.validate(module, data, verbose=False)[0]["valid/loss"] == pytest.approx(module.best["loss"])
    assert module.best["loss"] < last
    assert tagger.model.crf.coupling.requires_grad and not tagger.model.crf.coupling.any()


def test_the_command_does_what_prepare_a_trainer_and_to_tagger_do():
    config = quick("fast")
    torch.manual_seed(config.seed)
    module, data = prepare(SongDataModule(collection()), config)
    Trainer(max_epochs=config.crf.steps, **QUIET).fit(module, data)
    torch.testing.assert_close(module.to_tagger(data).state_dict(), train(collection(), config).cpu().state_dict())


@pytest.mark.parametrize("recipe", ["fast", "fast kernel.linear=true", "duan-collective-gmm", "duan-crf", "sordo-knn"])
def test_a_trained_tagger_is_rebuilt_from_its_header_and_fine_tuned_by_an_ordinary_optimiser(recipe):
    trained = train(collection(signal=0.5), quick(*recipe.split(), "crf.steps=3")).cpu()
    tagger = Tagger(trained.header)
    tagger.load_state_dict(trained.state_dict())
    torch.testing.assert_close(tagger.eval().predict(NEW.songs), trained.predict(NEW.songs))
    optimiser, losses = torch.optim.Adam(tagger.parameters()), []
    for _ in range(4):
        optimiser.zero_grad()
        scores = tagger.score(collate(NEW.songs))
        losses.append(nn.functional.binary_cross_entropy(scores, torch.tensor(NEW.table.targets)))
        losses[-1].backward()
        optimiser.step()
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0]


def test_held_out_artists_are_whole_and_the_users_valid_songs_come_first():
    corpus = collection()
    data = SongDataModule(corpus, valid_share=0.25)
    artists = [{int(song.split()[1]) // 2 for song in part.table.songs} for part in (data.train, data.valid)]
    assert len(data.valid.table) == 12 and artists[0].isdisjoint(artists[1])
    splits = np.array(["train", "valid", "test"] * 16)
    data = SongDataModule(replace(corpus, table=replace(corpus.table, splits=splits)), valid_share=0.25)
    assert (data.train.table.songs, data.valid.table.songs) == (corpus.table.songs[::3], corpus.table.songs[1::3])


def test_the_config_reaches_the_trainer_and_can_stop_early():
    epochs = []

    class Counting(EarlyStopping):
        def on_train_epoch_start(self, trainer, _):
            epochs.append((trainer.max_epochs, trainer.gradient_clip_val))

    config = quick("fast", "trainer.max_epochs=200", "trainer.gradient_clip_val=5", "patience=2")
    trained = fit(collection(signal=0.3), config, callbacks=[Counting("train/loss", patience=999)])
    assert set(epochs) == {(200, 5)} and len(epochs) < 100
    assert trained.has_valid


@pytest.mark.parametrize("name", ["duan-collective-crf", "fast"])
def test_held_out_scores_find_nothing_in_labels_that_cannot_be_heard(name):
    table = label_table(60)
    corpus = Corpus(table, [{"features": torch.randn(40) + torch.randn(10, 40)} for _ in table.songs])
    trained = fit(corpus, quick(name, "crf.steps=20"))
    before = trained.tagger.predict(corpus.songs).scores
    assert trained.measures.auc < 62 and mean_auc(table, before) > 0.7
    assert torch.equal(trained.tagger.predict(corpus.songs).scores, before)


def test_a_model_knows_its_training_songs_after_rounding_and_holds_no_name(tmp_path):
    corpus = collection()
    train(corpus, quick("fast", "crf.steps=1", "kernel.linear=true")).save(path := tmp_path / "model.safetensors")
    rounded = [{"features": song["features"].half().float()} for song in corpus.songs]
    assert Tagger.load(path).was_trained_on([*rounded, *NEW.songs]).tolist() == [True] * 48 + [False] * 48
    assert b"song 1" not in path.read_bytes()
