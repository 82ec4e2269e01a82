"""Train a ready-made model on the table with the package's own trainer, with or without some of the clips."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from collannot_torch import Tagger
from collannot_torch.config import load_config
from collannot_torch.features.singing import OUTLIER, TEXTURE
from collannot_torch.features.streams import Song, Stacked
from collannot_torch.labels import LabelTable
from collannot_torch.models.header import Veto
from collannot_torch.training import Corpus, train

from .clips import Clip

SETTINGS = ("kernel.linear=true", "decision=threshold", "crf.steps=200", "crf.edge_penalty=15")
OVERRIDES = {"default": SETTINGS, "fast": (*SETTINGS, "features.listen_seconds=90")}
"""How each model differs from the config of its name."""

LEARNT = {"default": ("texture_", "msd_", "mtt_"), "fast": ("texture_",)}
"""The streams that each model reads start with these."""

UNSUNG, SINGING_FLOOR = "vocal.Instrumental", -1.0


def with_veto(tagger: Tagger) -> Tagger:
    """The same model, for which singing in some sections rules out Instrumental."""
    veto = Veto(tagger.vocabulary.place(UNSUNG), "singing_logit", SINGING_FLOOR)
    vetoing = Tagger(replace(tagger.header, vetoes=(veto,)))
    vetoing.load_state_dict(tagger.state_dict())
    return vetoing.eval()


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
        corpus = self.corpus(name).subset(kept_without(self.clips, without))
        return with_veto(train(corpus, load_config(name, OVERRIDES[name])))

    def singing_weights(self) -> dict[str, torch.Tensor]:
        """The tensors of `SingingDetector`. A row with a soft label counts for both answers, each by its share."""
        place = self.table.vocabulary.place(UNSUNG)
        known = self.table.known[:, place]
        rows, unsung = torch.cat([self._streams[name] for name in TEXTURE], 1)[known], self.table.targets[known, place]
        mean, scale = rows.mean(0), 1 / (rows.std(0) + 1e-6)
        twice = ((rows - mean) * scale).clamp(-OUTLIER, OUTLIER).repeat(2, 1).double().numpy()
        fit = LogisticRegression(C=0.01, max_iter=200).fit(
            twice, np.repeat([0, 1], len(rows)), np.r_[unsung, 1 - unsung]
        )
        weight, bias = torch.tensor(fit.coef_[0]).float(), torch.tensor(fit.intercept_).float()
        return {"mean": mean, "scale": scale, "weight": weight, "bias": bias}

    @cached_property
    def _streams(self) -> dict[str, torch.Tensor]:
        songs = [self.features[clip.path] for clip in self.clips]
        return {stream: torch.cat([song[stream] for song in songs]) for stream in songs[0]}
