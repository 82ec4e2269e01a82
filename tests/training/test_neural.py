import numpy as np
import pytest
import torch
from torch import nn

from collannot_torch import Tagger
from collannot_torch.config import load_config
from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones.hugging_face import HuggingFaceEncoder
from collannot_torch.features.backbones.musicnn import load_musicnn
from collannot_torch.features.backbones.musicnn.log_mel import PATCH_SAMPLES
from collannot_torch.features.backbones.musicnn.weights import WHEEL_VARIABLE
from collannot_torch.features.streams import Steps
from collannot_torch.labels import LabelTable
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.models.neural import AttentiveHead
from collannot_torch.training import Corpus, SongDataModule, fit, load_songs, prepare, train
from collannot_torch.training.neural import CROP_SAMPLES, Augmentation
from tests.features.backbones.material import save_model
from tests.training.songs import tunes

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


def test_musicnn_is_tuned_a_little_and_its_file_needs_no_download(musicnn_weights, tmp_path, monkeypatch):
    tagger = train(audio_corpus(20), config()).cpu()
    branch = tagger.model.encoder.branches["msd"]
    assert all(parameter.abs().max() > 1e-4 for parameter in branch.front_end.parameters())
    for before, after in zip(load_musicnn("msd").parameters(), branch.network.parameters(), strict=True):
        assert 0 < (after - before).norm() < 0.01 * before.norm()

    monkeypatch.setenv(WHEEL_VARIABLE, str(tmp_path / "absent.whl"))
    monkeypatch.setenv("COLLANNOT_CACHE", str(tmp_path / "empty"))
    tagger.save(tmp_path / "model.safetensors")
    waveforms = sounds(table(8)).requires_grad_()
    scores = Tagger.load(tmp_path / "model.safetensors", "cpu")(waveforms)
    assert auc(scores, table(8).present) > 0.95
    scores[:, 0].sum().backward()
    assert waveforms.grad.isfinite().all()
    assert waveforms.grad.any(1).all()


def test_the_top_layer_of_a_hugging_face_model_is_tuned_at_its_own_rate_and_tags_files(tmp_path):
    backbone = f"features.backbone={{name: {save_model('hubert', tmp_path / 'hubert')}, window_seconds: 1}}"
    settings = load_config("end-to-end", [backbone, "crf.steps=5", "end_to_end={epochs: 1, tuned_layers: 1}"])
    corpus = load_songs(tunes(tmp_path), settings.features)
    train(corpus, settings, precision="bf16-mixed").save(tmp_path / "model.safetensors")
    tagger = Tagger.load(tmp_path / "model.safetensors", "cpu")
    assert (tagger.sample_rate, corpus.songs[0]["waveform"].shape) == (24_000, (2, 24_000))
    before, after = HuggingFaceEncoder(tagger.settings.backbone).state_dict(), tagger.model.encoder.state_dict()
    moved = {name.split(".")[3] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"2"}
    assert len(tagger.tag(corpus.table.songs[0])[0]["labels"]["genre"]) == 1


class Bands(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(33, 12)

    def forward(self, windows):
        return self.linear((torch.fft.rfft(windows.unfold(1, 64, 64)).abs() + 1e-3).log())


@pytest.mark.parametrize("frozen", [True, False])
def test_a_module_of_the_users_own_is_an_encoder_whose_weights_the_model_file_keeps(frozen, tmp_path):
    settings = load_config("end-to-end", ["features.backbone={sample_rate: 22050, window_seconds: 1}", "crf.steps=20"])
    corpus, encoder = load_songs(tunes(tmp_path), settings.features), Bands().requires_grad_(not frozen)
    before = encoder.linear.weight.clone()
    trained = fit(corpus, settings, encoder=encoder, max_epochs=2)
    trained.tagger.save(tmp_path / "model.safetensors")
    assert len(trained.held_out.scores) == (18 if frozen else 2)
    assert torch.equal(encoder.linear.weight.cpu(), before) == frozen
    with pytest.raises(CollannotError, match="pass one as `encoder`"):
        Tagger.load(tmp_path / "model.safetensors")
    tagger = Tagger.load(tmp_path / "model.safetensors", encoder=Bands())
    assert torch.equal(tagger.model.encoder.linear.weight, encoder.linear.weight)
    scores = torch.tensor([list(song["scores"]["genre"].values()) for song in tagger.tag(corpus.table.songs)])
    assert auc(scores, corpus.table.present[:, :3]) > 0.8


def test_on_given_features_attention_and_the_crf_learn_alone(caplog):
    tagger, new = train(feature_corpus(24), config()), feature_corpus(12)
    assert "no encoder" in caplog.text
    assert tagger.model.head.attention.all()
    assert auc(tagger.predict(new.songs).scores, new.table.present) > 0.95


def test_an_eighth_of_the_artists_is_never_trained_on():
    _, data = prepare(SongDataModule(feature_corpus(32)), config())
    taught, held_out = ({int(song) // 4 for song in part.table.songs} for part in (data.train, data.valid))
    assert (len(taught), len(held_out), taught & held_out) == (7, 1, set())


@pytest.mark.parametrize("songs", [2, 3])
def test_very_few_songs_are_enough(songs):
    corpus = feature_corpus(songs)
    assert train(corpus, config("epochs=1")).predict(corpus.songs).scores.isfinite().all()


def test_features_too_wide_for_the_head_are_refused():
    with pytest.raises(CollannotError, match="up to 8192 values per step"):
        train(feature_corpus(4, dims=9000), config())


def test_each_category_attends_to_its_own_steps_and_never_to_padding():
    head, values = AttentiveHead(2, VOCABULARY), torch.tensor([[[1.0, 2.0], [-1.0, 0.5], [3.0, 3.0]]])
    head.attention.data[0, 1] = 50
    even, first = head.ridge(values[0, :2].mean(0)), head.ridge(values[0, 0])
    torch.testing.assert_close(head(Steps(values, torch.tensor([2])))[0], torch.cat([even[:2], first[2:]]))


def augmented(patch):
    augment = Augmentation(1, CROP_SAMPLES)
    return torch.cat(
        [augment({"waveform": patch[None]}, np.random.default_rng(seed))["waveform"] for seed in range(16)]
    )


def test_augmentation_keeps_the_pitch_and_changes_the_level_by_a_few_decibels():
    crops = augmented(0.1 * 2**0.5 * torch.sin(2 * torch.pi * 1000 / 16_000 * torch.arange(PATCH_SAMPLES)))
    assert (torch.fft.rfft(crops).abs().argmax(1) == 1000 * CROP_SAMPLES // 16_000).all()
    assert 1 < (20 * (crops.std(1) / 0.1).log10()).std() < 5


def test_crops_start_at_different_places():
    click = torch.zeros(PATCH_SAMPLES).index_fill(0, torch.tensor(20_000), 1.0)
    assert len(augmented(click).argmax(1).unique()) > 12


def test_it_learns_in_mixed_precision_on_a_gpu(gpu, musicnn_weights):
    tagger = train(audio_corpus(20), config()).to(gpu)
    assert auc(tagger(sounds(table(8)).to(gpu)).cpu(), table(8).present) > 0.95
