"""Pitch classes, chords and key."""

import torch
from torch import Tensor, nn

from collannot_torch.features.sordo.summary import summarise, summary_names
from collannot_torch.streams import Steps

PROFILES = ((3, 0, 1.5, 0, 2, 1, 0, 2.5, 0, 1.5, 0, 1), (3, 0, 1, 2, 0, 1.5, 0, 2.5, 0.7, 0.3, 1.5, 0.3))
TRIADS = ((1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0), (1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0))


def standardise(x: Tensor) -> Tensor:
    x = x - x.mean(-1, keepdim=True)
    return x * (x.square().sum(-1, keepdim=True) + 1e-4).rsqrt()


def rotations(p) -> Tensor:
    return standardise(torch.stack([q.roll(i) for q in torch.tensor(p).float() for i in range(12)]))


class Harmony(nn.Module):
    names = (
        *summary_names(f"hpcp_{i}" for i in range(12)),
        *(f"abs_{i}" for i in range(12)),
        *(f"chords_{i}" for i in range(24)),
        *summary_names(["chord_strength", "hpcp_entropy", "hpcp_crest"]),
        "chord_change_rate",
        "chord_variety",
        "key_strength",
        "key_minor",
    )

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("profiles", rotations(PROFILES), persistent=False)
        self.register_buffer("triads", rotations(TRIADS), persistent=False)
        self.register_buffer("index", (torch.arange(12)[:, None] + torch.arange(12)) % 12, persistent=False)

    def forward(self, notes: Steps) -> tuple[Tensor, Tensor]:
        chroma = notes.values.unflatten(2, (-1, 12)).sum(2)
        hpcp = Steps(chroma / (chroma.amax(2, keepdim=True) + 0.01), notes.lengths)
        keys = standardise(hpcp.mean()) @ self.profiles.T
        posterior = (15 * keys).softmax(1).view(-1, 2, 12)
        rotate = posterior.sum(1)[:, (self.index[:, :] - 2 * self.index[0][:, None]) % 12]
        smooth = nn.functional.avg_pool1d(hpcp.values.mT, 21, 1, 10).mT
        fits = standardise(smooth) @ self.triads.T
        chords = Steps((15 * fits).softmax(2), notes.lengths)
        histogram = chords.mean()
        change = Steps(
            nn.functional.pad(chords.values.diff(dim=1).abs().sum(2, keepdim=True), (0, 0, 1, 0)), notes.lengths
        ).mean()
        share = (chroma + 1e-3) / (chroma + 1e-3).sum(2, keepdim=True)
        series = torch.stack([4 * fits.amax(2), -(share * share.log()).sum(2), share.amax(2).log()], 2)
        return torch.cat(
            [
                (rotate @ summarise(hpcp).view(-1, 12, 4)).flatten(1),
                hpcp.mean(),
                (histogram.view(-1, 2, 12) @ rotate.mT + 1e-3).sqrt().flatten(1),
                summarise(Steps(series, notes.lengths)),
                change,
                -(histogram * histogram.log()).sum(1, keepdim=True),
                keys.amax(1, keepdim=True),
                posterior[:, 1].sum(1, keepdim=True),
            ],
            1,
        ), keys * notes.lengths[:, None] * 0.046
