"""The official protocols, on made-up data in the official layouts."""

import csv
import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from collannot_torch import CollannotError
from collannot_torch.evaluation import Predicted, measure
from collannot_torch.labels import group_folds, read_labels
from scripts import jamendo, magnatagatune

QUICK = ["--config", "fast", "--set", "crf.steps=2"]


def made_up(songs, tags):
    generator = np.random.default_rng(0)
    present = generator.random((songs, tags)) < np.linspace(0.6, 0.2, tags)
    return present, (present + generator.normal(size=present.shape)).astype(np.float32)


def assert_saved_scores_give_the_saved_measures(folder, names, present):
    with (folder / "predictions.csv").open(encoding="utf-8-sig") as file:
        scores = [[float(row[name]) for name in names] for row in csv.DictReader(file) if row["tagger"] == "fast"]
    results = json.loads((folder / "results.json").read_text())["results"]["fast"]
    assert results["auc"] == pytest.approx(100 * roc_auc_score(present, scores))
    assert results["mean_average_precision"] == pytest.approx(100 * average_precision_score(present, scores))
    assert results["auc"] > 60


def test_jamendo_is_scored_on_its_test_file_with_absent_tags_as_negatives(tmp_path, capsys):
    tags = np.array(["genre---pop", "genre---rock", "instrument---piano", "mood/theme---sad"])
    present, features = made_up(120, 4)
    present[~present.any(1), 0] = True
    (folder := tmp_path / "data/splits/split-0").mkdir(parents=True)
    for part, rows in {"train": range(70), "validation": range(70, 80), "test": range(80, 120)}.items():
        lines = ["TRACK_ID\tARTIST_ID\tALBUM_ID\tPATH\tDURATION\tTAGS"]
        for n in rows:
            about = [f"track_{n + 1:07}", f"artist_{n // 2:06}", f"album_{n:06}", f"{n % 100:02}/{n + 1}.mp3", "31.5"]
            lines.append("\t".join([*about, *tags[present[n]]]))
        (folder / f"autotagging_top50tags-{part}.tsv").write_text("\r\n".join(lines))
    np.savez(tmp_path / "features.npz", **{f"track_{n + 1:07}": row for n, row in enumerate(features)})
    options = ["--features", tmp_path / "features.npz", "--subset", "top50tags", "--save", tmp_path, *QUICK]
    jamendo.main([str(tmp_path), *map(str, options)])
    assert "top50tags" in capsys.readouterr().out
    names = [tag.replace("---", ".") for tag in tags]
    assert_saved_scores_give_the_saved_measures(tmp_path / "top50tags-0", names, present[80:])


@pytest.fixture
def clips(tmp_path):
    """Write MagnaTagATune's table for 160 clips of 80 songs, and return its tags and paths."""
    present, features = made_up(160, 4)
    paths = [f"{n // 10:x}/band-album-{n // 2:02}-song-{n % 2 * 29}-{n % 2 * 29 + 29}.mp3" for n in range(160)]
    with (tmp_path / "annotations_final.csv").open("w", newline="") as file:
        writer = csv.writer(file, delimiter="\t", quoting=csv.QUOTE_ALL)
        writer.writerow(["clip_id", "country", "no voice", "space", "rare", "mp3_path"])
        writer.writerows([n + 2, *present[n, :3] * 1, int(n == 0), paths[n]] for n in range(160))
    np.savez(tmp_path / "features.npz", **dict(zip(paths, features, strict=True)))
    return present[:, :3], paths


def test_magnatagatune_is_scored_on_its_last_three_folders_and_commonest_tags(tmp_path, clips):
    options = [tmp_path / "annotations_final.csv", "--features", tmp_path / "features.npz", "--save", tmp_path, *QUICK]
    magnatagatune.main([*map(str, options), "--top", "3", "--tagged-only"])
    test = clips[0][130:]
    assert_saved_scores_give_the_saved_measures(
        tmp_path, ["tags.country", "tags.no voice", "tags.space"], test[test.any(1)]
    )


def test_magnatagatunes_clips_of_one_song_share_a_fold(tmp_path, clips):
    table = read_labels(tmp_path / "annotations_final.csv", check_files=False)
    folds = group_folds(table.groups, 5)
    assert len(set(table.groups)) == 80 and (folds[::2] == folds[1::2]).all()


def test_published_split_files_choose_and_divide_the_clips(tmp_path, clips):
    files = [tmp_path / name for name in ("annotations_final.csv", "train_gt_mtt.tsv", "valid.npy", "test_list.txt")]
    files[1].write_text("2\t[0.0, 1.0]\n3\t[1.0, 0.0]\n")
    np.save(files[2], [f"7\t{clips[1][5]}"])
    files[3].write_text(f"{clips[1][9]}\n")
    table = read_labels(files, check_files=False)
    assert table.splits.tolist() == ["train", "train", "valid", "test"]
    assert (table.present[:, [0, 1, 3]] == clips[0][[0, 1, 5, 9]]).all()
    files[3].write_text("2\n")
    with pytest.raises(CollannotError, match="'2' is also in the split train"):
        read_labels(files, check_files=False)


def test_auc_and_map_on_jamendos_labels_equal_scikit_learns(data):
    table = read_labels(data / "jamendo/labels.csv", absent_is_negative=True, top=50).subset(range(0, 55525, 5))
    scores = (table.present + np.random.default_rng(0).normal(size=table.present.shape)).round(2)
    measures = measure(table, Predicted(scores, scores > 1))
    assert measures.auc == pytest.approx(100 * roc_auc_score(table.present, scores), abs=1e-9)
    assert measures.mean_average_precision == pytest.approx(
        100 * average_precision_score(table.present, scores), abs=1e-9
    )
