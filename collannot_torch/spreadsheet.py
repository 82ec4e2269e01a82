"""Text for CSV files that people open in a spreadsheet."""

import re

_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\t\r]|\s*[=+@-])")
"""Where decimals are written with commas, a spreadsheet starts a new cell after each semicolon."""


def safe_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. A lone `-` is no formula."""
    return text if text == "-" else _FORMULA.sub("'", text)
