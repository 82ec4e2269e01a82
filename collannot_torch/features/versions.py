"""The declared version of each feature set, which tells its values from another release's. Importable without torch."""

import json
from collections.abc import Mapping
from dataclasses import asdict

from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import FeatureSettings

VERSIONS = {
    "beats": 1,
    "duan": 1,
    "sordo": 1,
    "key": 1,
    "texture": 1,
    "musicnn": 1,
    "waveform": 1,
    "backbone": 1,
    "pulse": 1,
    "tonality": 1,
    "singing": 1,
    "fingerprint": 1,
}
"""Raise a set's number whenever its values change, also through decoding. `beats` is the papers' beat tracker.

tests/golden/test_features.py holds each version to its values. Stored summaries and cached features of another version
are computed again, and models that were trained on one are refused.
"""

STREAMS = {
    "beats": ("bpm",),
    "duan": ("beats",),
    "sordo": ("descriptors", "mfcc_gaussian", "key_scores"),
    "key": ("key_scores",),
    "texture": ("texture_",),
    "musicnn": ("msd_", "mtt_"),
    "waveform": ("waveform",),
    "backbone": ("backbone",),
    "pulse": ("tempo",),
    "tonality": ("tonality",),
    "singing": ("singing_logit",),
    "fingerprint": ("fingerprint",),
}
"""How the names of each set's streams begin. Those that list the beats belong to none, as they are not stored."""


def versions_of(settings: FeatureSettings) -> dict[str, int]:
    """The version of every set that the settings run, whether they name it or not."""
    names: set[str] = {*settings.sets, *["backbone"] * bool(settings.backbone)}
    if "pulse" not in names or names & {"duan", "sordo"}:
        names.add("beats")
    return {name: version for name, version in VERSIONS.items() if name in names}


def check_versions(stated: Mapping[str, int], settings: FeatureSettings, subject: str) -> None:
    """Refuse a model or file that has other versions than this release. One that it does not state counts as 1."""
    for name, version in versions_of(settings).items():
        if (theirs := stated.get(name, 1)) != version:
            remedy = "upgrade collannot" if theirs > version else "make it again, or use the release that made it"
            raise CollannotError(
                f"{subject} has version {theirs} of the {name} features, and this release computes version {version}: "
                f"{remedy}"
            )


def recipes(settings: FeatureSettings) -> dict[str, str]:
    """For each set, a text that names all on which its values for a section depend."""
    common = f"{settings.section_seconds:g} s, {settings.sample_rate} Hz"
    details = {"backbone": f", {json.dumps(asdict(settings.backbone))}"} if settings.backbone else {}
    return {
        name: f"{name} {version}, {common}{details.get(name, '')}" for name, version in versions_of(settings).items()
    }
