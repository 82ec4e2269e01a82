import csv
import json
import sys
import wave

import numpy as np
import pytest
from sklearn.metrics import r2_score

from collannot_torch import CollannotError, Tagger
from collannot_torch.cli import main
from collannot_torch.config import load_config
from collannot_torch.evaluation import evaluate
from collannot_torch.labels import read_labels
from collannot_torch.training import load_songs, train

FEW_NEIGHBOURS = ["knn.neighbours=5", "knn.threshold=0.5"]


@pytest.fixture
def rows():
    """Genre can be heard; era and mood cannot. One song alone has a rare mood, and one an unknown genre."""
    random = np.random.default_rng(0)
    rows = []
    for number, (genre, era) in enumerate(random.integers(0, 2, (60, 2))):
        labels = {"genre": ["Jazz", "Rock"][genre], "era": ["old", "new"][era], "mood": ["calm", "wild"][era]}
        rows.append({"id": f"song{number}", "artist": number // 2, "fold": number // 2 % 2, **labels})
    rows[0]["mood"] += ";eerie"
    rows[1]["genre"] = ""
    return rows


@pytest.fixture
def features(rows, tmp_path):
    noise = np.random.default_rng(1).normal(size=(len(rows), 8, 3))
    songs = {row["id"]: steps + 4 * (row["genre"] == "Rock") for row, steps in zip(rows, noise, strict=True)}
    np.savez(tmp_path / "features.npz", **songs)
    return tmp_path / "features.npz"


@pytest.fixture
def write(tmp_path):
    def write(rows, name="labels.csv"):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return tmp_path / name

    return write


@pytest.fixture
def trained(write, features, tmp_path):
    def trained(rows):
        corpus = load_songs(read_labels(write(rows, "train.csv")), None, features)
        train(corpus, load_config("sordo-knn", FEW_NEIGHBOURS)).save(tmp_path / "model.safetensors")
        return tmp_path / "model.safetensors"

    return trained


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["collannot", "evaluate", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_a_fold_is_tagged_as_by_a_model_trained_on_a_table_of_the_others(rows, write, features, trained):
    evaluation = evaluate(write(rows), configs=["sordo-knn"], features=features, overrides=FEW_NEIGHBOURS)
    tagger = Tagger.load(trained([row for row in rows if row["fold"] != 0]))
    for row, answer, scores, chosen in zip(
        rows, tagger.tag(features), *evaluation.predictions["sordo-knn"], strict=True
    ):
        if row["fold"] == 0:
            labels = evaluation.table.vocabulary.labels
            assert scores.tolist() == pytest.approx([answer["scores"][c].get(label, 0) for c, label in labels])
            assert chosen.tolist() == [label in answer["labels"][c] for c, label in labels]
    assert evaluation.measures["sordo-knn"].by_category["genre"].f > 90
    assert evaluation.measures["prior"].auc == 50


def test_a_given_category_is_revealed_where_known_and_an_ignored_one_never(rows, write, features, monkeypatch):
    revealed, predict = [], Tagger.predict
    monkeypatch.setattr(Tagger, "predict", lambda *call: revealed.extend(call[2]) or predict(*call))
    evaluation = evaluate(write(rows), configs=["sordo-knn"], features=features, given=["Genre"], ignore=["era"])
    by_fold = sorted(rows, key=lambda row: row["fold"])
    assert revealed == [{"genre": [row["genre"]]} if row["genre"] else {} for row in by_fold]
    assert list(evaluation.measures["sordo-knn"].by_category) == ["mood"]


def test_a_model_is_scored_on_the_labels_that_it_shares_with_the_table(rows, write, features, trained, caplog):
    model = trained(rows)
    other = [{"id": row["id"], "Genre": row["genre"].upper(), "tags": "calm;loud"} for row in rows]
    evaluation = evaluate(write(other), models=[model], features=features)
    assert evaluation.table.vocabulary.names == ("Genre.JAZZ", "Genre.ROCK", "tags.calm")
    assert evaluation.measures[str(model)].by_category["Genre"].f > 90
    assert "not scored: tags.loud" in caplog.text
    with pytest.raises(CollannotError, match="knows none of the labels"):
        evaluate(write([{"id": "song1", "style": "dub"}]), models=[model], features=features)


def test_a_model_is_scored_on_the_test_songs_if_there_are_any(rows, write, features, trained):
    rows = [row | {"split": "test" if number < 10 else "train"} for number, row in enumerate(rows)]
    evaluation = evaluate(write(rows), models=[trained(rows)], features=features)
    assert evaluation.table.songs == tuple(row["id"] for row in rows[:10])


def test_the_command_compares_configs_as_json_and_saves_them(rows, write, features, tmp_path, monkeypatch, capsys):
    arguments = [write(rows), "--config", "sordo-knn", "sordo-hybrid", "--set", *FEW_NEIGHBOURS, "--features", features]
    assert run(monkeypatch, *arguments, "--split", "paper", "--format", "json", "--save", tmp_path / "out") == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["songs"], list(printed["results"])) == (45, ["prior", "sordo-knn", "sordo-hybrid"])
    assert len(printed["differences"]) == 3
    assert printed == json.loads((tmp_path / "out/results.json").read_text())


def test_an_unreadable_file_is_named_and_left_out_with_status_1(write, tmp_path, monkeypatch, capsys):
    for number in range(6):
        with wave.open(str(tmp_path / f"{number}.wav"), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes((8000 * np.sin(np.arange(16000) * (1 + number) / 9)).astype("<i2").tobytes())
    (tmp_path / "6.wav").write_text("no audio")
    table = write([{"path": f"{n}.wav", "pitch": ["low", "high"][n > 2]} for n in (0, 6, 1, 2, 3, 4, 5)])
    assert run(monkeypatch, table, "--config", "sordo-knn", "--folds", "2") == 1
    printed = capsys.readouterr()
    assert printed.out.startswith("6 songs, 2 labels") and "6.wav" in printed.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name either configs"),
        ({"models": ["fast"], "folds": 3}, "already trained"),
        ({"configs": ["fast"], "given": ["moods"]}, "did you mean 'mood'"),
        ({"configs": ["fast"], "given": ["mood"], "ignore": ["era", "genre"]}, "none is left to score"),
        ({"configs": ["fast"], "vocabulary": "duan2008"}, "line 2: the vocabulary has no category 'era'"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(rows, write, options, message):
    with pytest.raises(CollannotError, match=message):
        evaluate(write(rows), **options)


def test_any_split_can_be_scored_and_training_songs_are_pointed_out(rows, write, features, trained, collannot):
    rows = [row | {"split": ["test", "valid", "train", "train"][number // 15]} for number, row in enumerate(rows)]
    model, table = trained(rows), write(rows)
    seen = {split: evaluate(table, models=[model], features=features, split=split) for split in ("test", "all")}
    assert [(len(found.table), found.trained_on[str(model)]) for found in seen.values()] == [(15, 0), (60, 30)]
    _, printed, _ = collannot("evaluate", table, "--model", model, "--features", features, "--split", "train")
    assert "was trained on 30 of these 30" in printed


def test_values_of_stretches_are_cross_validated_and_saved(write, tmp_path, collannot):
    heard = np.random.default_rng(0).normal(size=(80, 3)).astype(np.float32)
    rows = [{"id": n // 2, "start": n % 2 * 5, "end": n % 2 * 5 + 5, "valence": 5 + heard[n, 0]} for n in range(80)]
    np.savez(tmp_path / "f.npz", **{"{id}#t={start},{end}".format(**row): heard[n] for n, row in enumerate(rows)})
    arguments = ["--config", "fast", "--features", "f.npz", "--folds", 2, "--save", "out"]
    status, printed, _ = collannot("evaluate", write(rows), *arguments)
    assert status == 0 and printed.startswith("80 rows, 1 value,")
    with (tmp_path / "out/predictions.csv").open(encoding="utf-8-sig") as file:
        said = [row for row in csv.DictReader(file) if row["tagger"] == "fast"]
    assert [float(row["start"]) for row in said] == [row["start"] for row in rows]
    r2 = r2_score(5 + heard[:, 0], [float(row["valence"]) for row in said])
    assert r2 > 0.8 and f"{r2:.3f} / " in printed
