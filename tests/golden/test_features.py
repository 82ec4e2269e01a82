"""Holds each feature set's declared version to its values, from the file on.

If one fails, models and indexes that users have would be fed other values in silence. Either take the change back, or
raise the set's number in `VERSIONS` and store the new values with `python -m tests.golden.test_features`.
"""

from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from collannot_torch.extraction import extract
from collannot_torch.features.settings import FeatureSet, FeatureSettings
from collannot_torch.features.summary import PER_BEAT
from collannot_torch.features.versions import STREAMS, VERSIONS

FOLDER = Path(__file__).with_name("features")
SETS = ("beats", *get_args(FeatureSet))
MOST_VALUES = 2048


def computed():
    """For each set, values that are spread evenly over its streams. Every stream must belong to a set."""
    [file] = extract([FOLDER / "song.mp3"], FeatureSettings(SETS[1:], 8), device="cpu", cache=False)
    values = {name: steps.flatten()[:: 1 + steps.numel() // MOST_VALUES].clone() for name, steps in file.song.items()}
    sets = {name: {s: values[s].numpy() for s in values if s.startswith(STREAMS[name])} for name in SETS}
    assert values.keys() - {stream for streams in sets.values() for stream in streams} == set(PER_BEAT)
    return sets


def path_of(name):
    return FOLDER / f"{name}-{VERSIONS[name]}.safetensors"


def test_every_set_has_the_values_of_its_version(musicnn_weights, subtests):
    for name, streams in computed().items():
        with subtests.test(name):
            stored = load_file(path_of(name))
            assert streams.keys() == stored.keys()
            for stream, values in streams.items():
                if name == "fingerprint":  # Whole numbers, of which a few round the other way on another processor.
                    assert np.abs(values - stored[stream]).mean() < 0.02
                else:
                    assert values == pytest.approx(stored[stream], rel=2e-3, abs=2e-3), stream


if __name__ == "__main__":
    for name, streams in computed().items():
        if not path_of(name).exists():
            save_file(streams, path_of(name))
