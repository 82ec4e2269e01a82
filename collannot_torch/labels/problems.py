"""Telling the user all that is wrong with a table at once."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from collannot_torch.errors import CollannotError
from collannot_torch.labels.vocabulary import folded

SHOWN = 10


def refuse(problems: Sequence[str]) -> None:
    """Raise if there are any problems, listing the first few."""
    if problems:
        rest = [f"and {len(problems) - SHOWN} more"] if len(problems) > SHOWN else []
        raise CollannotError("\n".join([*problems[:SHOWN], *rest]))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a word that may be one of the choices misspelt."""
    spellings = {folded(choice): choice for choice in choices}
    close = get_close_matches(folded(word), spellings, n=1)
    return f" (did you mean {spellings[close[0]]!r}?)" if close else ""
