from dataclasses import astuple, replace

import numpy as np
import pytest
import torch

from collannot_torch import CollannotError
from collannot_torch.evaluation import Predicted, compare, comparison, measure


def test_weighting_groups_equals_measuring_the_resampled_songs(table, predicted):
    draws = np.random.default_rng(0).multinomial(20, np.full(20, 0.05), 6)
    found = comparison.resampled(table, predicted, torch.tensor(draws.T, dtype=torch.float32).contiguous())
    for draw, values in zip(draws, found.T, strict=True):
        rows = np.arange(60).repeat(draw[table.groups])
        expected = measure(table.subset(rows), Predicted(*(part[rows] for part in predicted)))
        assert values.tolist() == pytest.approx([getattr(expected, name) for name in comparison.MEASURES], rel=1e-5)


def test_a_copy_differs_by_exactly_nothing_and_a_better_tagger_by_more_than_chance(table, predicted):
    taggers = {"first": predicted, "copy": predicted, "perfect": (table.present, table.present)}
    same, better, _ = compare(table, taggers).differences
    assert {astuple(interval) for interval in same.intervals.values()} == {(0, 0, 0)}
    assert (better.tagger, better.baseline) == ("perfect", "first")
    assert all(0 < interval.low < interval.difference < interval.high for interval in better.intervals.values())


def test_repeating_an_artists_songs_does_not_narrow_the_interval(table, predicted):
    def interval(rows, groups):
        part = replace(table.subset(rows), groups=groups)
        taggers = {"ours": [values[rows] for values in predicted], "perfect": (part.present, part.present)}
        return compare(part, taggers).differences[0].intervals["f"]

    once, often = np.arange(60), np.arange(60).repeat(9)
    assert astuple(interval(often, often)) == pytest.approx(astuple(interval(once, once)), rel=1e-5)


def test_resampling_in_parts_changes_nothing(table, predicted, monkeypatch):
    taggers = {"ours": predicted, "perfect": (table.present, table.present)}
    whole = compare(table, taggers).differences[0].intervals["auc"]
    monkeypatch.setattr(comparison, "_CELLS_AT_ONCE", 20 * 300)
    assert astuple(compare(table, taggers).differences[0].intervals["auc"]) == pytest.approx(astuple(whole), rel=1e-5)


def test_scores_that_do_not_fit_the_table_are_refused(table, predicted):
    with pytest.raises(CollannotError, match="the table's shape"):
        compare(table, {"ours": (predicted.scores.T, predicted.chosen)})
    with pytest.raises(CollannotError, match="NaN"):
        compare(table, {"ours": (predicted.scores * np.nan, predicted.chosen)})
