"""Recognising one word in its many spellings, and saying what is wrong with the words of a table."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

from collannot_torch.errors import CollannotError

SHOWN = 10
"""The number of problems or names that a message lists."""

_LATIN_ACCENTS = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_AND = re.compile(r"&|\band\b")
_PUNCTUATION = re.compile(r"""[\s_\-‐-―'’‘`".!/]+""")


def folded(text: str) -> str:
    """Return the text without regard to letter case, repeated spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@lru_cache(2**16)
def spelling_key(text: str) -> str:
    """Return what the spellings of one label share, such as `Hip-Hop` and `hiphop`, or `R&B`, `RnB` and `r and b`.

    Spaces, hyphens, apostrophes and accents on Latin letters do not count. Signs that tell labels apart do count, as
    in `C#` and `C`, `B-` and `B`, `-1` and `1`, or `3/4` and `34`.
    """
    plain = _AND.sub("n", _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", folded(text))))

    def keep_if_significant(match: re.Match[str]) -> str:
        before, after = plain[: match.start()][-1:], plain[match.end() :][:1]
        is_sign = "-" in match[0] and not (before and after)
        return (match[0].strip() or " ") if is_sign or (before.isdigit() and after.isdigit()) else ""

    return _PUNCTUATION.sub(keep_if_significant, plain) or plain


def merge_spellings(uses: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling to the commonest one of the same label. Among equals, the first in code-point order wins."""
    commonest: dict[str, str] = {}
    for spelling in sorted(uses, key=lambda spelling: (-uses[spelling], spelling)):
        commonest.setdefault(spelling_key(spelling), spelling)
    return {spelling: commonest[spelling_key(spelling)] for spelling in uses}


def split_labels(cell: str, separators: str = ";,|\n\0") -> list[str]:
    """Return the labels that a cell or a tag lists, in their order and each once."""
    parts = (" ".join(part.split()) for part in re.split(f"[{re.escape(separators)}]", cell))
    return list(dict.fromkeys(filter(None, parts)))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message about a word that may be one of the choices misspelt."""
    spellings = {folded(choice): choice for choice in choices}
    close = get_close_matches(folded(word), spellings, n=1)
    return f" (did you mean {spellings[close[0]]!r}?)" if close else ""


def some(names: Sequence[str], shown: int = SHOWN) -> str:
    """List the first few names for a message."""
    return ", ".join([*names[:shown], *(["..."] if names[shown:] else [])])


def refuse(problems: Sequence[str]) -> None:
    """Raise an error that lists the first few problems, if there are any."""
    if problems:
        rest = [f"and {len(problems) - SHOWN} more"] if len(problems) > SHOWN else []
        raise CollannotError("\n".join([*problems[:SHOWN], *rest]))
