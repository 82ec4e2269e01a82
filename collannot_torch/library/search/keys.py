"""Musical keys as people and DJ programs spell them, and the Camelot wheel on which compatible ones are neighbours."""

import re
from functools import lru_cache

from collannot_torch.features.facts import KEYS

_NAMED = re.compile(r"([a-g]) ?(#|b|-?sharp|-?flat)? ?(m|min|minor|maj|major)?")
_NUMBERED = re.compile(r"0?([1-9]|1[0-2])([abdm])")
_SEMITONES = {"c": 0, "d": 2, "e": 4, "f": 5, "g": 7, "a": 9, "b": 11}


@lru_cache(1024)
def parse_key(text: str) -> str | None:
    """Return the name in `KEYS` of a key such as `Am`, `G♭ major`, Camelot `8A` or Open Key `1m`, or else None."""
    plain = text.strip().casefold().replace("♯", "#").replace("♭", "b")
    if named := _NAMED.fullmatch(plain):
        letter, accidental, mode = named.groups("")
        shift = 1 if accidental.endswith(("#", "sharp")) else -1 if accidental else 0
        return KEYS[(_SEMITONES[letter] + shift) % 12 + 12 * (mode in ("m", "min", "minor"))]
    if numbered := _NUMBERED.fullmatch(plain):
        hour, letter = int(numbered[1]), numbered[2]
        return _key_at(hour + 7 * (letter in "dm"), minor=letter in "am")
    return None


def wheel_place(key: str) -> tuple[int, bool]:
    """Return a key's hour on the Camelot wheel, from 1 to 12, and whether it is minor. An hour is a fifth."""
    minor, tonic = divmod(KEYS.index(key), 12)
    return (7 * (tonic + 3 * minor) + 7) % 12 + 1, bool(minor)


def camelot(key: str) -> str:
    """Return a key in Camelot notation: `8A` for A minor, and `8B` for C major."""
    hour, minor = wheel_place(key)
    return f"{hour}{'A' if minor else 'B'}"


def compatible_keys(key: str) -> frozenset[str]:
    """Return the key itself, those a fifth above and below it, and its relative major or minor."""
    hour, minor = wheel_place(key)
    return frozenset({key, _key_at(hour - 1, minor), _key_at(hour + 1, minor), _key_at(hour, not minor)})


def _key_at(hour: int, minor: bool) -> str:
    return KEYS[(7 * (hour - 8) - 3 * minor) % 12 + 12 * minor]
