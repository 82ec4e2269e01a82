import csv
import json

import pytest

from collannot_torch.evaluation import compare, report


@pytest.fixture
def evaluation(table, predicted):
    return compare(table, {"a|\x1b[2J": predicted, "-perfect": (table.present, table.present)})


def test_json_is_strict_with_null_for_what_is_undefined(evaluation):
    results = json.loads(report.as_json(evaluation), parse_constant=pytest.fail)["results"]["-perfect"]
    assert results["f"] == 100 and results["by_label"]["mood"]["g"]["auc"] is None


def test_names_cannot_break_a_table_or_the_terminal(evaluation):
    text = report.as_tables(evaluation, per_label=True)
    assert "\x1b" not in text
    for table in text.split("\n\n")[1:]:
        assert len({(len(line), line.replace("\\|", "").count("|")) for line in table.splitlines()}) == 1


def test_saved_predictions_are_exact_and_hold_no_formula(evaluation, predicted, tmp_path):
    report.save(evaluation, tmp_path)
    songs, labels = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("predictions.csv", "per_label.csv")
    )
    assert [float(row["mood.d"]) for row in songs[:60]] == predicted.scores[:, 3].tolist()
    assert ["d" in row["mood"] for row in songs[:60]] == predicted.chosen[:, 3].tolist()
    assert (songs[60]["id"], songs[60]["tagger"], labels[4]["label"]) == ("'@0", "'-perfect", "'=c")
