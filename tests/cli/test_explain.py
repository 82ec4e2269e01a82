import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

from tests.material import GOLDEN

FROM_FEATURES = ("explain", "s0", "--features", GOLDEN / "songs.npz", "--model", GOLDEN / "kernel.safetensors")


def test_each_chosen_label_is_shown_with_pushes_that_add_up_to_it(collannot):
    status, output, _ = collannot(*FROM_FEATURES)
    reasons = [json.loads(line) for line in collannot(*FROM_FEATURES, "--format", "jsonl")[1].splitlines()]
    chosen = [reason for reason in reasons if reason["chosen"]]
    assert status == 0 and len(reasons) == 9 and 1 < len(chosen) < 9
    for reason, paragraph in zip(chosen, output.strip().split("\n\n"), strict=True):
        assert paragraph.startswith(f"{reason['label']}  {reason['probability']:.0%}, chosen\n")
        pushes = map(float, re.findall(r" ([+-]\d+\.\d\d)", paragraph))
        assert sum(pushes) == pytest.approx(math.log(reason["probability"] / (1 - reason["probability"])), abs=0.05)


def test_labels_are_asked_for_by_name_or_category_in_any_case(collannot):
    _, output, _ = collannot(*FROM_FEATURES, "--label", "rock", "--label", "Genre.Pop", "--label", "mood")
    assert re.findall(r"^\S+", output, re.MULTILINE) == ["genre.Rock", "genre.Pop", "mood.calm", "mood.wild"]


def test_a_relative_path_finds_its_song_among_extracted_features(collannot):
    with np.load(GOLDEN / "songs.npz") as songs:
        own = {key: songs[key] for key in songs if key.partition("::")[0] == "s0"}
    np.savez("music.npz", **{key.replace("s0", Path("a.flac").resolve().as_posix(), 1): own[key] for key in own})
    assert collannot("explain", "a.flac", "--features", "music.npz", *FROM_FEATURES[4:]) == collannot(*FROM_FEATURES)


def test_a_given_label_is_marked_and_pushes_the_others(collannot):
    Path("known.csv").write_text("id,genre\ns0,Rock\n")
    _, output, _ = collannot(*FROM_FEATURES, "--given", "known.csv", "--label", "Rock", "--label", "wild")
    assert output.startswith("genre.Rock  100%, given\n\nmood.wild")
    assert re.search(r"\n  genre\.Rock +\+", output) and re.search(r"\n  not genre\.Jazz +\+", output)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((*FROM_FEATURES, "--label", "Jaz"), 2, "did you mean 'Jazz'"),
        (("explain", "s9", *FROM_FEATURES[2:]), 2, "has no song 's9'"),
        (("explain", GOLDEN / "songs.npz"), 2, "name one of its songs"),
        (("explain", "missing.mp3"), 2, "no such file"),
        (("explain", "empty.mp3", "--model", GOLDEN / "audio.safetensors"), 1, "empty.mp3: the file is empty"),
    ],
)
def test_what_is_wrong_is_named(collannot, arguments, status, message):
    Path("empty.mp3").touch()
    result = collannot(*arguments)
    assert result[:2] == (status, "") and message in result[2]
