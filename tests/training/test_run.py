import functools
import signal

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from collannot_torch.training import ExpectationMaximisation, GradientTraining, pipeline, run, train
from tests.training.songs import collection, quick

CONFIG = quick("duan-collective-crf", "gmm.iterations=4", "crf.batch_size=24", "crf.steps=8")


@pytest.fixture(autouse=True)
def frequent_checkpoints_and_no_figures(monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(pipeline, "describe", lambda *_: None)


@pytest.fixture(scope="module")
def uninterrupted():
    return train(collection(), CONFIG).cpu().state_dict()


def ctrl_c():
    raise KeyboardInterrupt


def interrupt(monkeypatch, stage, stop=ctrl_c):
    """Once, in the third epoch. Returns a list of the epochs in which the stage has taken a step."""
    step, epochs = stage.training_step, []

    @functools.wraps(step)
    def training_step(module, *arguments):
        epochs.append(module.current_epoch)
        if epochs[-1] == 2 and epochs.count(2) == 1:
            stop()
        return step(module, *arguments)

    monkeypatch.setattr(stage, "training_step", training_step)
    return epochs


@pytest.mark.parametrize("stage", [ExpectationMaximisation, GradientTraining])
def test_after_ctrl_c_the_same_call_resumes_to_the_same_model(stage, uninterrupted, monkeypatch, tmp_path, caplog):
    epochs, handler = interrupt(monkeypatch, stage), signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(collection(), CONFIG, run_folder=tmp_path)
    assert signal.getsignal(signal.SIGINT) == handler
    resumed = train(collection(), CONFIG, run_folder=tmp_path)
    assert set(epochs[epochs.index(2) :]) == {2, 3}
    assert "Resuming mixtures" in " ".join(caplog.messages)
    torch.testing.assert_close(resumed.cpu().state_dict(), uninterrupted)
    assert not list(tmp_path.glob("unfinished-*"))


def test_a_terminated_run_does_not_exit_as_if_it_had_finished_and_resumes(uninterrupted, monkeypatch, tmp_path):
    interrupt(monkeypatch, GradientTraining, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit) as stop:
        train(collection(), CONFIG, run_folder=tmp_path)
    assert stop.value.code == 128 + signal.SIGTERM
    torch.testing.assert_close(train(collection(), CONFIG, run_folder=tmp_path).cpu().state_dict(), uninterrupted)


def test_other_songs_do_not_resume_an_interrupted_run(monkeypatch, tmp_path, caplog):
    interrupt(monkeypatch, ExpectationMaximisation)
    with pytest.raises(KeyboardInterrupt):
        train(collection(), CONFIG, run_folder=tmp_path)
    train(collection(signal=1.0), CONFIG, run_folder=tmp_path)
    assert "Resuming" not in " ".join(caplog.messages)


def test_the_log_has_every_epoch_and_lightning_says_nothing(tmp_path, capfd, recwarn):
    train(collection(), CONFIG, run_folder=tmp_path)
    events = EventAccumulator(str(next(tmp_path.iterdir()))).Reload()
    for name in ("em/train loss", "em/valid loss", "train/loss", "valid/loss"):
        losses = [event.value for event in events.Scalars(name)]
        assert len(losses) == 4 and losses[-1] < losses[0]
    assert (capfd.readouterr(), recwarn.list) == (("", ""), [])
