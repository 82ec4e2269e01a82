import pytest
import torch
from torch._subclasses import FakeTensorMode

from collannot_torch.config import EndToEndSettings
from collannot_torch.features.backbones.musicnn.log_mel import PATCH_SAMPLES
from collannot_torch.features.streams import Steps
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.models.end_to_end import AttentiveHead, EndToEnd
from collannot_torch.models.header import StreamShape
from collannot_torch.training.end_to_end.augmentation import augment

VOCABULARY = Vocabulary((Category("genre", ("rock", "jazz"), 1, 1), Category("vocal", ("sung",), 0, 1)))


def fill(head: AttentiveHead, dims: int) -> AttentiveHead:
    head.standardise.mean, head.standardise.scale = torch.zeros(dims), torch.ones(dims)
    head.attention.data, head.weight.data, head.bias.data = torch.zeros(dims, 2), torch.randn(dims, 3), torch.randn(3)
    return head


@pytest.fixture
def model():
    model = EndToEnd(EndToEndSettings(("msd",)), {"waveform": StreamShape(PATCH_SAMPLES, 2)}, VOCABULARY)
    fill(model.head, model.listeners["msd"](torch.zeros(1, 4000)).shape[1])
    return model


def test_each_category_attends_to_its_own_steps_and_never_to_padding():
    head, values = fill(AttentiveHead(VOCABULARY), 2), torch.tensor([[[1.0, 2.0], [-1.0, 0.5], [3.0, 3.0]]])
    head.attention.data[0, 1] = 50
    even, first = (vector @ head.weight + head.bias for vector in (values[0, :2].mean(0), values[0, 0]))
    torch.testing.assert_close(head(Steps(values, torch.tensor([2])))[0], torch.cat([even[:2], first[2:]]))


def test_under_autocast_the_logits_stay_in_float32_and_near_their_value(model):
    streams = {"waveform": Steps(0.1 * torch.randn(1, 2, 4000), torch.tensor([2]))}
    with torch.autocast("cpu", torch.float16):
        mixed = model.logits(streams)
    torch.testing.assert_close(mixed, model.logits(streams), atol=0.2, rtol=0.01)


def test_a_training_step_stays_on_its_device_without_synchronising(model):
    model.to("meta")
    with FakeTensorMode(allow_non_fake_inputs=True):
        crops = augment(torch.empty(2, 2, PATCH_SAMPLES, device="meta"), torch.Generator())
        logits = model.logits({"waveform": Steps(crops, torch.empty(2, dtype=torch.long, device="meta"))})
        assert model.crf.loss(logits, logits > 0).device.type == "meta"
