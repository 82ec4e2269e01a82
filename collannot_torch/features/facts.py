"""One tempo and one key for a song, from those of its sections."""

from torch import Tensor

_MAJOR = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINOR = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B")
KEYS = (*(f"{tonic} major" for tonic in _MAJOR), *(f"{tonic} minor" for tonic in _MINOR))
"""The columns of the stream `key_scores`, each spelt with the fewest accidentals."""


def song_bpm(bpm: Tensor) -> float:
    """The median of `(sections, 1)` tempi. It is always one section's tempo, never a mean of a tempo and its double."""
    return float(bpm.median())


def key_name(key_scores: Tensor) -> str:
    """The key with the highest sum of `(sections, 24)` scores, such as `A minor`."""
    return KEYS[int(key_scores.sum(0).argmax())]
