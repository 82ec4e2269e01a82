import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from collannot_torch import Tagger
from tests.material import GOLDEN, made_up_features, made_up_song, write_table

QUICK = ("--config", "duan-gmm", "--set", "gmm.components=1", "--set", "gmm.iterations=2", "--set", "crf.steps=3")


def test_a_table_and_features_give_a_model_that_tags_new_songs_under_the_tables_own_names(collannot):
    rows, arrays = made_up_features(60)
    write_table(Path("labels.csv"), [{"id": row["id"], "Genre": row["genre"]} for row in rows])
    np.savez("features.npz", **arrays)
    rows, arrays = made_up_features(30, seed=5)
    np.savez("new.npz", **arrays)
    command = ("train", "labels.csv", "--features", "features.npz", "--config", "sordo-hybrid", "-o", "models/mine")
    status, output, messages = collannot(*command, "--set", "knn.neighbours=7")
    assert (status, output) == (0, "") and "60 songs and 3 labels" in messages
    assert Tagger.load("models/mine").header.config.knn.neighbours == 7
    assert list(Path("runs/mine").glob("*/events.*")) and not list(Path("runs/mine").glob("unfinished*"))

    _, output, _ = collannot("tag", "new.npz", "--model", "models/mine", "--format", "jsonl")
    said = [json.loads(line)["labels"] for line in output.splitlines()]
    assert sum(labels == {"Genre": [row["genre"]]} for labels, row in zip(said, rows, strict=True)) >= 25


def test_it_says_what_the_columns_are_and_ends_with_held_out_accuracy_and_rare_labels(collannot):
    rows, arrays = made_up_features(60)
    for place, row in enumerate(rows):
        row["depth"] = round(float(arrays[f"{row['id']}::beats"][:, 4].mean()), 3)
        row["genre"] = "Ska" if place < 2 else row["genre"]
    write_table(Path("labels.csv"), rows)
    np.savez("features.npz", **arrays)
    command = ("train", "labels.csv", "--features", "features.npz", "--columns", "genre,depth", "--set", "crf.steps=9")
    status, _, messages = collannot(*command, "-o", "mine")
    said = r"genre +category.*depth +value.*left out.*genre +F .*\d+% right.*depth +R² 0\.[5-9].*genre.Ska \(2\)"
    assert status == 0 and re.search(said, messages, re.DOTALL), messages
    song = json.loads(collannot("tag", "features.npz", "--model", "mine", "--format", "jsonl")[1].splitlines()[0])
    assert (song["labels"].keys(), song["values"].keys()) == ({"genre"}, {"depth"})


def test_unlabelled_valid_songs_and_an_unlabelled_category_cost_no_model(collannot):
    rows, arrays = made_up_features(20)
    rows = [{"id": row["id"], "genre": "ab"[place % 2], "split": "train"} for place, row in enumerate(rows)]
    write_table(Path("labels.csv"), [*rows[:-1], rows[-1] | {"genre": "", "split": "valid"}])
    np.savez("features.npz", **arrays)
    Path("words.yaml").write_text("genre: [a, b]\nmood: [calm, wild]")
    command = ("train", "labels.csv", "--features", "features.npz", "--vocabulary", "words.yaml", "-o", "mine")
    status, _, messages = collannot(*command, "--set", "crf.steps=3")
    assert status == 0 and "on 19 songs" in messages and "No training song is labelled for mood" in messages
    assert not any(song["labels"]["mood"] for song in Tagger.load("mine").tag("features.npz"))


def test_a_label_that_no_song_is_known_to_lack_is_pointed_out(collannot):
    Path("labels.csv").write_text("id,genre,vocal,kind\na,Jazz,Female,song\nb,Rock,,song\n")
    np.savez("features.npz", a=[0.0, 1], b=[1.0, 0])
    status, _, messages = collannot("train", "labels.csv", "--features", "features.npz", *QUICK, "-o", "mine")
    assert status == 0 and "known to lack vocal.Female, so" in messages


def test_an_unreadable_file_is_named_and_costs_the_status_but_not_the_model(collannot):
    rows = [{"path": made_up_song(Path(f"{seed}.flac"), seed), "genre": "ab"[seed % 2]} for seed in range(4)]
    Path("broken.mp3").write_text("no music")
    write_table(Path("labels.csv"), [*rows, {"path": "broken.mp3", "genre": "a"}])
    status, _, messages = collannot("train", "labels.csv", *QUICK, "-o", "mine.safetensors")
    assert status == 1 and "broken.mp3: " in messages
    assert Tagger.load("mine.safetensors").tag("0.flac")[0]["scores"]["genre"].keys() == {"a", "b"}


def test_every_bad_row_is_named_with_its_line_before_any_work(collannot):
    Path("a.flac").touch()
    Path("b.flac").touch()
    Path("labels.csv").write_text("path,genre\na.flac,Jazz\nb.flac,Jaz\ngone.flac,Jazz\n")
    status, _, messages = collannot("train", "labels.csv", "--vocabulary", "duan2008", "-o", "mine.safetensors")
    assert status == 2
    assert "line 3: genre 'Jaz' is not in the vocabulary" in messages and "line 4: file not found" in messages
    assert sorted(path.name for path in Path().iterdir()) == ["a.flac", "b.flac", "labels.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "labels.csv"), "labels.csv exists and is not a model"),
        (("-o", "."), "is a folder"),
        (("-o", "fast"), "means the ready-made model"),
        (("-o", "mine", "--set", "gmm.size=3"), "no setting 'size'"),
        (("-o", "mine", "--set", "trainer.max_epoch=3"), "no option 'max_epoch'"),
        (("-o", "mine", "--set", "trainer.precision=12"), "refuses the trainer's options"),
        (("-o", "mine", "--start", "labels.csv"), "no model file"),
        (("-o", "mine", "--set", "streams=[mert]", "--features", GOLDEN / "songs.npz"), "no stream mert"),
        (("-o", "mine", "--features", "nan.npz"), "'s1' holds NaN"),
        (("-o", "mine", "--features", "ragged.npz"), "'s1' has a width of 4"),
        (
            ("-o", "mine", "--features", "few.npz"),
            "lacks 1 of the table's songs, such as 's1'; it has ids such as 's0'",
        ),
        (("-o", "mine"), "needs an .npz of their features"),
    ],
)
def test_a_wrong_call_writes_no_model_and_replaces_nothing(collannot, arguments, message):
    table = "id,genre\ns0,Jazz\ns1,Rock\n"
    Path("labels.csv").write_text(table)
    np.savez("nan.npz", s0=[1.0, 2], s1=[1, np.nan])
    np.savez("ragged.npz", s0=np.ones(3), s1=np.ones(4))
    np.savez("few.npz", s0=np.ones(3))
    status, _, messages = collannot("train", "labels.csv", *QUICK, *arguments)
    assert status == 2 and message in messages
    assert Path("labels.csv").read_text() == table and not Path("mine").exists()


def test_a_process_that_trains_says_nothing_after_its_last_line(tmp_path):
    rows, arrays = made_up_features(60)
    write_table(tmp_path / "labels.csv", rows)
    np.savez(tmp_path / "features.npz", **arrays)
    command = [sys.executable, "-m", "collannot_torch", "train", "labels.csv", "--features", "features.npz", *QUICK]
    result = subprocess.run([*command, "-o", "mine"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stderr.splitlines()[-1].startswith("Wrote mine")


def test_help_waits_for_no_heavy_import():
    script = """
import sys
from collannot_torch.cli import app
for command in [[], *([command.callback.__name__] for command in app.registered_commands)]:
    app([*command, "--help"], standalone_mode=False)
assert not {"torch", "numpy", "av"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Usage:") > 10


def test_starting_from_a_model_says_which_songs_it_knows_and_whether_it_is_extended(collannot):
    rows, arrays = made_up_features(30)
    np.savez("features.npz", **arrays)
    depths = [{"id": row["id"], "depth": 0.1 + place % 3} for place, row in enumerate(rows)]
    command = ("train", "labels.csv", "--features", "features.npz", "--set", "crf.steps=3")
    write_table(Path("labels.csv"), depths[:12])
    assert collannot(*command, "-o", "first")[0] == 0
    assert "no labels to explain" in collannot("explain", "s0", "--features", "features.npz", "--model", "first")[2]

    for table, is_extended in ((depths[5:], False), (rows[5:], True)):
        write_table(Path("labels.csv"), table)
        status, _, messages = collannot(*command, "--start", "first", "--set", "fine_tuning.epochs=1", "-o", "second")
        assert status == 0 and "first was trained on 7 of these songs" in messages
        assert ("is extended" in messages) == is_extended
