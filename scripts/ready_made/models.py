"""Train a ready-made model on the table with the package's own trainer, with or without some of the clips."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import torch

from collannot_torch import Tagger
from collannot_torch.config import load_config
from collannot_torch.features.streams import Song, Stacked
from collannot_torch.labels import LabelTable
from collannot_torch.training import Corpus, train

from .clips import Clip

SETTINGS = ("kernel.linear=true", "decision=threshold", "crf.steps=200", "crf.edge_penalty=15")
OVERRIDES = {"default": SETTINGS, "fast": (*SETTINGS, "features.listen_seconds=90")}
"""How each model differs from the config of its name."""

LEARNT = {"default": ("texture_", "msd_", "mtt_"), "fast": ("texture_",)}
"""The streams that each model reads start with these."""


def means(song: Song) -> Song:
    """All that the models read of a song."""
    return {name: steps.mean(0, keepdim=True) for name, steps in song.items() if name.startswith(LEARNT["default"])}


def kept_without(clips: list[Clip], left_out: Iterable[Clip]) -> list[bool]:
    """The clips that hold nothing by the artists of those that are left out."""
    artists = {clip.artist for clip in left_out}
    return [all(part.artist not in artists for part in (clip, *clip.sources)) for clip in clips]


@dataclass(frozen=True)
class Material:
    clips: list[Clip]
    table: LabelTable
    """One row for each clip."""
    features: Mapping[str, Song]

    def corpus(self, name: str) -> Corpus:
        streams = {stream: values for stream, values in self._streams.items() if stream.startswith(LEARNT[name])}
        return Corpus(self.table, Stacked(streams), load_config(name, OVERRIDES[name]).features)

    def train(self, name: str, without: Iterable[Clip] = ()) -> Tagger:
        return train(self.corpus(name).subset(kept_without(self.clips, without)), load_config(name, OVERRIDES[name]))

    @cached_property
    def _streams(self) -> dict[str, torch.Tensor]:
        songs = [self.features[clip.path] for clip in self.clips]
        return {stream: torch.cat([song[stream] for song in songs]) for stream in songs[0]}
