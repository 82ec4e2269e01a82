from dataclasses import replace

import pytest

from collannot_torch import CollannotError
from collannot_torch.labels import load_vocabulary, read_given

DUAN = load_vocabulary("duan2008")


def test_a_filled_cell_closes_its_category_in_the_models_spelling(write, tmp_path):
    given = read_given(write("path;Genre;vocal\na.wav;jazz;\nb.wav;;-\nc.wav;;\n"), DUAN, pytest.fail)
    folder = tmp_path.resolve()
    assert given == {str(folder / "a.wav"): {"genre": ["Jazz"]}, str(folder / "b.wav"): {"vocal": []}}


def test_what_the_model_lacks_is_dropped_with_one_message_each(write):
    messages = []
    given = read_given(write("id,genre,era\na,Polka;Pop,old\nb,Polka,new\n"), DUAN, messages.append)
    assert given == {"a": {"genre": ["Pop"]}, "b": {"genre": []}}
    assert len(messages) == 2 and "line 2: genre 'Polka' is not in the model" in messages[0]


def test_a_bare_tag_closes_only_the_category_that_it_is_in(write):
    given = read_given(write("a\tjazz\nb\tsax\nb\tbass\n"), DUAN, pytest.fail)
    assert given == {"a": {"genre": ["Jazz"]}, "b": {"instrument": ["Bass", "Sax"]}}


def test_only_a_declared_count_limits_a_row(write):
    table = write("id,tempo\na,Fast;Slow\n")
    assert read_given(table, replace(DUAN, inferred=True), pytest.fail) == {"a": {"tempo": ["Fast", "Slow"]}}
    with pytest.raises(CollannotError, match="line 2: tempo takes 1 of its labels"):
        read_given(table, DUAN, pytest.fail)


def test_rows_that_disagree_are_refused(write):
    with pytest.raises(CollannotError, match="line 3: the same song has another genre"):
        read_given(write("id,genre\na,Pop\na,Jazz\n"), DUAN, pytest.fail)


def test_a_players_file_kind_does_not_deny_that_a_song_is_music(write):
    table = write("id,Kind,Genre\na,MPEG audio file,rap\nb,speech,\n")
    given = read_given(table, load_vocabulary("everyday"), lambda message: None)
    assert given == {"a": {"genre": ["Hip-Hop"]}, "b": {"kind": ["Speech"]}}
