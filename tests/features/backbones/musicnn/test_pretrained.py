import numpy as np
import pytest
import torch
import torch.nn.functional as F

from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.backbones.musicnn import TAGS, MelPower, compress, load_musicnn, pretrained
from tests.features.checks import music

pytestmark = pytest.mark.usefixtures("musicnn_weights")


def whole_patches(waveform):
    """As the original cuts them: centred frames, and patches end to end."""
    frames = compress(MelPower()(F.pad(waveform, (256, 256))))
    return frames.unfold(0, 187, 187).mT


@pytest.mark.parametrize("name", TAGS)
def test_outputs_match_the_original_in_tensorflow(name, data):
    waveform = torch.from_numpy(read_waveform(data / "musicnn" / "clip.wav"))
    with torch.no_grad():
        outputs = load_musicnn(name)(whole_patches(waveform))
    with np.load(data / "musicnn" / "reference.npz") as reference:
        assert list(TAGS[name]) == list(reference[f"{name.upper()}_tags"])
        np.testing.assert_allclose(outputs.tags.sigmoid(), reference[f"{name.upper()}_probabilities"], atol=1e-3)
        # The original's extractor reports the first patch's penultimate layer for every patch.
        np.testing.assert_allclose(outputs.embedding[0], reference[f"{name.upper()}_penultimate"][0], atol=1e-3)


@pytest.mark.parametrize(("name", "alive"), [("msd", 62), ("mtt", 185)])
def test_folding_dead_filters_changes_no_output(name, alive, monkeypatch):
    patches = whole_patches(torch.cat([music(3.0), torch.zeros(48_000), 0.3 * torch.randn(48_000)]))
    folded = load_musicnn(name)
    monkeypatch.setattr(pretrained, "DEAD_DEVIATION", -1.0)
    whole = load_musicnn(name)
    assert [sum(len(layer.kernel) for layer in network.front) for network in (folded, whole)] == [alive, 561]
    assert tuple(len(layer.kernel) for layer in folded.front) == pretrained.LIVE_FILTERS[name]
    with torch.no_grad():
        torch.testing.assert_close(folded(patches).tags.sigmoid(), whole(patches).tags.sigmoid(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_fine_tuning_lowers_the_loss_and_reaches_every_parameter(mixed_precision):
    network = load_musicnn("msd")
    patches = whole_patches(torch.cat([music(3.0), 0.1 * torch.randn(48_000)]))[:, :40].requires_grad_()
    targets = torch.eye(2, 50)
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-3)
    losses = []
    for _ in range(5):
        with torch.autocast("cpu", enabled=mixed_precision):
            loss = F.binary_cross_entropy_with_logits(network(patches).tags, targets)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
    assert all(tensor.grad.isfinite().all() and tensor.grad.any() for tensor in [patches, *network.parameters()])


def test_loading_leaves_the_random_numbers_alone():
    before = torch.get_rng_state()
    load_musicnn("msd")
    assert torch.equal(torch.get_rng_state(), before)
