import pytest

from collannot_torch import Category, CollannotError
from collannot_torch.labels import load_vocabulary, read_labels


def test_duan2008_is_table_1():
    vocabulary = load_vocabulary("duan2008")
    assert [len(category.labels) for category in vocabulary.categories] == [14, 12, 3, 4, 3, 3, 3, 3, 3, 2]
    assert [(c.fewest, c.most) for c in vocabulary.categories] == [(1, 2), (1, 5), (1, 2), (1, 2), *[(1, 1)] * 6]


def test_duan2008_is_spelt_as_cal500_is(data):
    assert set(read_labels(data / "cal500/labels.csv").vocabulary.names) == set(load_vocabulary("duan2008").names)


def test_labels_stay_text_and_a_count_is_optional(write):
    vocabulary = load_vocabulary(write("live: {labels: [Yes, No], count: 1}\ndecade: [80, 090, null]\n", "v.yaml"))
    assert vocabulary.categories == (
        Category("live", ("Yes", "No"), 1, 1),
        Category("decade", ("80", "090", "null"), 0, 3),
    )
    assert not vocabulary.inferred


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no categories"),
        ("a: [x]\n\tb: [y]", "line 2: not YAML"),
        ("a: [x]\nA: [y]", "'a' appears twice"),
        ("a: [x, X]", "a lists 'x' twice"),
        ("a: x", "a needs a list of labels"),
        ("a: {labels: [x], counts: 1}", "did you mean 'count'"),
        ("a: {labels: [x, y], count: [2, 1]}", "the count of a"),
        ("a: {labels: [x, y], count: 3}", "within its 2 labels"),
    ],
)
def test_a_broken_vocabulary_is_refused_with_its_cause(write, text, message):
    with pytest.raises(CollannotError, match=message):
        load_vocabulary(write(text, "v.yaml"))


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(CollannotError, match="one of: duan2008"):
        load_vocabulary("duan")
