"""One tempo and one key for a song, from those of its sections. Importing this module does not import torch.

The functions read the streams `tempo` and `tonality` of the learnt feature sets. Without those they read `bpm` and
`key_scores`, which come from the papers' tracker and key finder and say nothing of their own certainty.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from collannot_torch.features.streams import Song, Steps, Streams

_MAJOR = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINOR = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B")
KEYS = (*(f"{tonic} major" for tonic in _MAJOR), *(f"{tonic} minor" for tonic in _MINOR))
"""The 24 keys in the order in which streams score them, each spelt with the fewest accidentals."""

SECONDS, PRESENT = 0, 1
"""Both learnt streams begin with the section's length and the probability that it has a pulse, or a key.
In `tonality`, the log-probabilities of `KEYS` follow."""

BPM, LEVELS = 2, slice(3, 6)
"""In `tempo` follow the section's BPM and the probabilities that listeners tap at each of `FACTORS` times that."""

FACTORS = (0.5, 1.0, 2.0)

TOLERANCE = 0.04
"""Tempi that differ by less than this share count as the same."""

LEAST_SHARE = 0.25
"""A song has a pulse, or a key, if the sections that have one make up this share of its length."""


def song_facts(streams: Streams) -> tuple[Tensor, Tensor]:
    """Each song's BPM, or 0 if it has no pulse, and the index of its key in `KEYS`, or -1. Both are `(batch,)`."""
    nothing = next(iter(streams.values())).lengths * 0
    bpm, key = nothing.float(), nothing - 1
    if "tempo" in streams:
        bpm = _agreed_bpm(streams["tempo"])
    elif "bpm" in streams:
        values, lengths = streams["bpm"]
        rising = values[..., 0].masked_fill(~streams["bpm"].mask, math.inf).sort(1).values
        bpm = rising.gather(1, (lengths[:, None] - 1) // 2)[:, 0]
    if "tonality" in streams or "key_scores" in streams:
        scores = _key_logits(streams["tonality"]) if "tonality" in streams else streams["key_scores"].mean()
        key = scores.argmax(1).where((scores != 0).any(1), key)
    return bpm, key


def minor_probability(streams: Streams) -> Tensor:
    """`(batch,)`: the probability of a minor key, given that there is a key. It needs the stream `tonality`.

    Where the likeliest key is not of the likelier mode, the answer is one half, so that the two never contradict.
    """
    logits = _key_logits(streams["tonality"])
    minor = logits.softmax(1)[:, 12:].sum(1)
    return minor.clamp_min(0.5).where(logits.argmax(1) >= 12, minor.clamp_max(0.5))


def tempo_probabilities(streams: Streams, edges: Sequence[float]) -> Tensor:
    """`(batch, len(edges) + 1)`: the probability that listeners tap below, between and above the rising `edges`.

    It is conditional on there being a pulse, and needs the stream `tempo`. What the sections leave to tempi other than
    their own, its half and its double is spread evenly.
    """
    tempi, votes = _tempo_votes(streams["tempo"])
    bounds = tempi.new_tensor([1e-3, *edges, 1e6])
    below = (bounds / tempi[..., None]).log().div(TOLERANCE / 8).sigmoid()
    explained = (votes[..., None] * (below[..., 1:] - below[..., :-1])).sum(1)
    return explained + (1 - explained.sum(1, keepdim=True)) / (len(edges) + 1)


def _shares(sections: Steps) -> Tensor:
    """`(batch, sections)`: each section's say. It sums to 1, or is zero for a song without a pulse or a key."""
    seconds, present = sections.values[..., SECONDS] * sections.mask, sections.values[..., PRESENT]
    counted = seconds * (present > 0.5)
    weights = counted * present * (counted.sum(1, keepdim=True) >= LEAST_SHARE * seconds.sum(1, keepdim=True))
    return weights / weights.sum(1, keepdim=True).clamp_min(1e-6)


def _key_logits(tonality: Steps) -> Tensor:
    return (_shares(tonality)[..., None] * tonality.values[..., PRESENT + 1 :]).sum(1)


def _tempo_votes(tempo: Steps) -> tuple[Tensor, Tensor]:
    """Each section's BPM times `FACTORS`, and the probability that it gives to each. Both are `(batch, votes)`."""
    tempi = tempo.values[..., BPM, None].clamp_min(1) * tempo.values.new_tensor(FACTORS)
    return tempi.flatten(1), (_shares(tempo)[..., None] * tempo.values[..., LEVELS]).flatten(1)


def _agreed_bpm(tempo: Steps) -> Tensor:
    """The section's tempo with the most votes near it, so never a mean of two tempi."""
    tempi, votes = _tempo_votes(tempo)
    own, heard = tempo.values[..., BPM], _shares(tempo) > 0
    nearness = (1 - (tempi[:, None] / own[..., None].clamp_min(1)).log().abs() / (2 * TOLERANCE)).clamp_min(0)
    support = (nearness * votes[:, None]).sum(2) * heard
    return (own * heard).gather(1, support.argmax(1, keepdim=True))[:, 0]


def song_beats(song: Song, bpm: float) -> list[float]:
    """The beat times of a whole song that is reported at `bpm`, which is 0 for a song without a pulse.

    Sections without a pulse give no beats, and those tracked at half or double that tempo are brought to it.
    `beat_counts` holds each section's number of beats, and whether its even (0) or odd (1) beats are the stronger.
    """
    times = song["beat_times"][:, 0].tolist()
    if "tempo" not in song:
        return times
    beats, first = [], 0
    for section, (count, stronger) in zip(song["tempo"].tolist(), song["beat_counts"].long().tolist(), strict=True):
        own, first = times[first : first + count], first + count
        if bpm and section[PRESENT] > 0.5:
            octaves = math.log2(bpm / section[BPM])
            related = abs(octaves - round(octaves)) < 3 * TOLERANCE
            beats += _moved(own, round(octaves) * related, stronger)
    return beats


def fold_bpm(bpm: float, bpm_range: tuple[float, float]) -> float:
    """`bpm` doubled or halved as few times as bring it into the range, or else as near to the range as it can come."""
    low, high = bpm_range
    octaves = (bpm * 2.0**octave for octave in (0, 1, -1, 2, -2, 3, -3))
    return min(octaves, key=lambda tempo: max(low / tempo, tempo / high, 1)) if bpm else bpm


def fold_beats(times: Sequence[float], bpm: float, bpm_range: tuple[float, float]) -> list[float]:
    """The beats that go with `fold_bpm`. Where that halves the tempo, every other beat is kept, from the first on."""
    return _moved(list(times), round(math.log2(fold_bpm(bpm, bpm_range) / bpm)) if bpm else 0)


def _moved(times: list[float], octaves: int, first: int = 0) -> list[float]:
    """Beats at 2 ** `octaves` times the tempo. A pause of more than 2 s is not divided."""
    if octaves < 0:
        return times[first :: 2**-octaves]
    for _ in range(octaves):
        times = sorted([*times, *((before + after) / 2 for before, after in pairwise(times) if after - before <= 2)])
    return times
