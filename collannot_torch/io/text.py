"""Users' text that stays text, in a terminal and in a spreadsheet."""

import re

_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\t\r]|\s*[=+@-])")
"""Where decimals are written with commas, a spreadsheet starts a new cell after each semicolon."""


def safe_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. A lone `-` is no formula."""
    return text if text == "-" else _FORMULA.sub("'", text)


def printable(text: str) -> str:
    """Spell out what a terminal would obey or could not show: control codes, and bytes of a name that are no text."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)
