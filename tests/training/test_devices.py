from dataclasses import replace

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.accelerators import CPUAccelerator
from torch._subclasses import FakeTensorMode

from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import collate
from collannot_torch.models import knn
from collannot_torch.training import GradientTraining, duan, run, sordo, train
from tests.training.pretend_gpu import DEVICE, PretendGpu
from tests.training.songs import PAPER_CONFIGS, collection, quick

METHODS = ("fast", "duan-collective-gmm", "duan-collective-crf", "sordo-hybrid")


def with_every_stream(corpus):
    extra = {"bpm": lambda: 100 + 50 * torch.rand(1, 1), "mfcc_gaussian": lambda: 0.1 + torch.rand(1, 2)}
    songs = [song | {name: draw() for name, draw in extra.items()} for song in corpus.songs]
    return replace(corpus, songs=songs, settings=FeatureSettings(("sordo",)))


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.setattr(run, "choose_device", lambda: DEVICE)
    monkeypatch.setattr(run, "Trainer", lambda **options: Trainer(**options | {"accelerator": "cpu"}))
    monkeypatch.setattr(CPUAccelerator, "setup_device", lambda *_: None)
    monkeypatch.setitem(duan.PRODUCT_VALUES, DEVICE.type, 5000)
    with PretendGpu() as gpu:
        yield gpu


def test_the_pretend_gpu_objects_to_what_a_real_one_would(pretend_gpu):
    there, here = torch.arange(3, device=DEVICE), torch.arange(3)
    for mistake in (lambda: there + here, lambda: here[there], there.numpy):
        with pytest.raises(AssertionError):
            mistake()
    assert there[here].sum().item() == (there[there > 0].cpu() + 0).sum() == 3
    assert pretend_gpu.waits.total() == 3


@pytest.mark.parametrize("name", METHODS)
def test_training_keeps_to_the_device_and_waits_no_more_often_for_more_steps(name, pretend_gpu, monkeypatch):
    corpus, waits = with_every_stream(collection(24)), []
    for steps in (2, 3):
        monkeypatch.setattr(sordo, "WEIGHT_STEPS", steps)
        monkeypatch.setitem(duan.PRODUCT_VALUES, DEVICE.type, 10_000 // steps)
        monkeypatch.setattr(knn, "PAIRS_AT_ONCE", 1000 // steps)
        tagger = train(corpus, quick(name, "crf.steps=1", f"crf.batch_size={24 // steps}"))
        assert tagger.predict(corpus.songs).scores.isfinite().all()
        assert {tensor.device for tensor in tagger.state_dict().values() if tensor.numel()} == {DEVICE}
        waits.append(pretend_gpu.waits.copy())
        pretend_gpu.waits.clear()
    assert waits[0] == waits[1]


def test_a_logged_run_waits_for_the_device_only_between_epochs_and_draws_its_log_from_the_device(
    pretend_gpu, monkeypatch, tmp_path
):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 1000)
    step, waits = GradientTraining.training_step, []

    def counted(module, batch):
        waits.append(pretend_gpu.waits.total())
        return step(module, batch)

    monkeypatch.setattr(GradientTraining, "training_step", counted)
    train(collection(24), quick("duan-collective-crf", "crf.steps=6", "crf.batch_size=6"), run_folder=tmp_path)
    # Three epochs of four steps come first. The rest are those of the held-out scores.
    assert len(waits) >= 12 and all(len(set(waits[start : start + 4])) == 1 for start in (0, 4, 8))


@pytest.mark.parametrize("name", METHODS)
def test_scoring_reads_no_value_on_the_host(name):
    """Fake tensors refuse to mix devices, and have no values."""
    corpus = with_every_stream(collection(24))
    tagger = train(corpus, quick(name, "gmm.iterations=1", "crf.steps=1")).to("meta")
    streams = collate([{name: song[name] for name in tagger.header.layout} for song in corpus.songs], "meta")
    with FakeTensorMode(allow_non_fake_inputs=True):
        scores = tagger.score(streams)
    assert (scores.shape, scores.device.type) == ((24, 5), "meta")


@pytest.mark.parametrize("name", PAPER_CONFIGS)
def test_a_gpu_trains_the_same_model_as_the_cpu(name, gpu, monkeypatch):
    corpus = with_every_stream(collection())
    on_gpu = train(corpus, quick(name))
    monkeypatch.setattr(run, "choose_device", lambda: torch.device("cpu"))
    on_cpu = train(corpus, quick(name))
    assert (on_gpu.device.type, on_cpu.device.type) == ("cuda", "cpu")
    torch.testing.assert_close(on_gpu.predict(corpus.songs)[0], on_cpu.predict(corpus.songs)[0], atol=0.02, rtol=0)
