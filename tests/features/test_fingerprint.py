import pytest
import torch

from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.fingerprint import STEP_SAMPLES
from collannot_torch.features.settings import SAMPLE_RATE, FeatureSettings
from tests.features import checks

EXTRACTOR = FeatureExtractor(FeatureSettings(("fingerprint",)))


@pytest.mark.parametrize(
    "check", [checks.input_is_unchanged, checks.runs_on_the_device_of_its_input_without_synchronising]
)
def test_the_fingerprint_is_a_sound_transform(check):
    check(EXTRACTOR)


def test_gain_batch_and_a_trimmed_start_change_no_more_than_the_rounding():
    row = checks.music(9.0)
    [alone] = checks.run(EXTRACTOR, row)
    quiet, trimmed, _ = checks.run(
        EXTRACTOR, row / 30, row[2 * STEP_SAMPLES :], checks.music(11.3, seed=1), padding=0.5
    )
    assert (quiet["fingerprint"] - alone["fingerprint"]).abs().max() <= 1
    assert (trimmed["fingerprint"][3:] - alone["fingerprint"][5:]).abs().max() <= 1


def test_a_tone_stands_out_in_its_own_band_for_as_long_as_it_lasts():
    time = torch.arange(8 * SAMPLE_RATE) / SAMPLE_RATE
    [song] = checks.run(EXTRACTOR, torch.sin(2 * torch.pi * torch.where(time < 4, 330, 1400) * time))
    assert song["fingerprint"][[0, 5, 11, 15], :4].argmax(1).tolist() == [1, 1, 3, 3]
    assert len(song["fingerprint"]) == 16
