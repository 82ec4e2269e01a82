import pytest

from collannot_torch.io.text import safe_cell


@pytest.mark.parametrize("text", ["=1+1", "+44 song", "-1.mp3", "@home", "  =A1", "\tx", "\rx"])
def test_what_a_spreadsheet_would_run_becomes_text(text):
    assert safe_cell(text) == "'" + text


def test_no_formula_appears_where_cells_are_split_at_semicolons():
    assert safe_cell("x;=1+1;Rock; @a.mp3") == "x;'=1+1;Rock;' @a.mp3"


@pytest.mark.parametrize("text", ["", "-", "R&B", "a=b", "Pop;Rock"])
def test_other_text_is_left_alone(text):
    assert safe_cell(text) == text
