"""The tonal row of Table 1: HPCP, tuning, chords and key."""

import torch
from torch import Tensor, nn

from collannot_torch.features.sordo.hpcp import FRAME_SECONDS, Chroma
from collannot_torch.features.sordo.key import CHORDS, Harmony
from collannot_torch.features.sordo.summary import changes, summarise, summary_names
from collannot_torch.features.streams import Steps

PITCH_CLASSES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")

FAINT_NOTE = 0.002

KEY_SHARPNESS = 10.0
"""The tonic is a softmax over the keys' fits, so that no column jumps when two keys change places."""

TONAL_NAMES = (
    *(f"hpcp_{name}.mean" for name in PITCH_CLASSES),
    *summary_names(f"hpcp_tonic+{interval}" for interval in range(12)),
    *(f"{chord}_chord_tonic+{interval}" for chord in CHORDS for interval in range(12)),
    *summary_names(["hpcp_entropy", "hpcp_crest", "chord_strength"]),
    "chord_change_rate",
    "chord_entropy",
    "key_strength",
    "key_minor",
    "tuning_cents",
    "tuning_strength",
)


def describe_tonality(chroma: Chroma, harmony: Harmony) -> Tensor:
    """`(batch, TONAL_NAMES)`. Names with `tonic+` count semitones from the tonic, and do not change with transposition.

    - `hpcp`: a frame's pitch classes, divided by the strongest.
    - `hpcp_entropy`, in nats, and `hpcp_crest`, ln of the largest share: of their distribution.
    - `major_chord` and the like: √ of the chord's share of the time. `chord_entropy` is that of these shares.
    - `chord_change_rate`: the probability that moves between chords in a second.
    - `key_strength`: the best key's fit. `key_minor`: the probability of the minor keys.
    """
    strengths, frames = chroma.strengths
    hpcp = Steps(strengths / (strengths.amax(2, keepdim=True) + 12 * FAINT_NOTE), frames)
    shares = nn.functional.normalize(strengths + FAINT_NOTE, p=1, dim=2)
    clarity = torch.stack([entropy(shares), shares.amax(2).log(), harmony.chord_strength], dim=2)
    chord_shares = harmony.chords.mean()

    keys = (KEY_SHARPNESS * harmony.keys).softmax(1).unflatten(1, (2, 12))
    tonics = keys.sum(1)
    from_tonic = torch.stack([tonics.roll(interval, 1) for interval in range(12)], dim=1)
    overall = [
        changes(harmony.chords).mean().sum(1) / (2 * FRAME_SECONDS),
        entropy(chord_shares),
        harmony.keys.amax(1),
        keys[:, 1].sum(1),
        chroma.tuning,
        chroma.tuning_strength,
    ]
    columns = [
        hpcp.mean(),
        (from_tonic @ summarise(hpcp).unflatten(1, (12, -1))).flatten(1),
        (chord_shares.unflatten(1, (-1, 12)) @ from_tonic.mT).sqrt().flatten(1),
        summarise(Steps(clarity, frames)),
        torch.stack(overall, dim=1),
    ]
    return torch.cat(columns, dim=1)


def entropy(shares: Tensor) -> Tensor:
    return -torch.linalg.vecdot(shares, shares.log())
