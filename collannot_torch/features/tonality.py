"""The "tonality" feature set: a learnt key, and whether there is one at all."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.features.texture import Spectra
from collannot_torch.features.texture.harmony import OCTAVES
from collannot_torch.features.texture.series import average, halved

WEIGHTS = Path(__file__).with_name("weights") / "tonality.safetensors"
CHANNELS = 12


class PitchClassFilter(nn.Linear):
    """A convolution around the circle of pitch classes, on `(..., 12, channels)`. It treats all twelve alike."""

    intervals: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(12 * inputs, outputs)
        intervals = (torch.arange(12) - torch.arange(12)[:, None]) % 12
        self.register_buffer("intervals", intervals.flatten(), persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        turned = self.weight.view(self.out_features, 12, -1).index_select(1, self.intervals)
        matrix = turned.view(self.out_features, 12, -1).transpose(0, 1).flatten(0, 1)
        return (input.flatten(-2) @ matrix.T).unflatten(-1, (12, -1)) + self.bias


class KeyNetwork(nn.Module):
    """The learnt part. Its layers hear notes, then chords, then changes of chord, and last the means of all those.

    Transposing the input turns every layer's output, so what is learnt in one key holds in all.
    """

    def __init__(self) -> None:
        super().__init__()
        self.notes = PitchClassFilter(2 * OCTAVES, CHANNELS)
        self.chords = PitchClassFilter(CHANNELS, CHANNELS)
        self.changes = PitchClassFilter(2 * CHANNELS, CHANNELS)
        self.summary = PitchClassFilter(3 * CHANNELS + OCTAVES, 2 * CHANNELS)
        self.keys = nn.Linear(2 * CHANNELS, 2)
        self.tonal = nn.Sequential(nn.Linear(6 * CHANNELS, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, notes: Steps) -> tuple[Tensor, Tensor]:
        """The logits of `facts.KEYS`, `(batch, 24)`, and the log-odds that there is a key, `(batch,)`."""
        strengths, frames = halved(notes)
        strengths = strengths.unflatten(2, (OCTAVES, 12)).mT
        relative = 3 * strengths * (strengths.square().sum((2, 3), keepdim=True) + 0.05).rsqrt()
        heard = Steps(self.notes(torch.cat([strengths.log1p(), relative], 3)).relu(), frames)
        slower = halved(heard)
        chords = Steps(self.chords(slower.values).relu(), slower.lengths)
        slowest = halved(chords)
        pairs = torch.cat([slowest.values[:, :-2], slowest.values[:, 2:]], 3)
        changes = Steps(self.changes(pairs).relu(), slowest.lengths - 2)
        means = torch.cat([average(*layer) for layer in (heard, chords, changes, (relative, frames))], 2)
        means = (means + 0.01).sqrt()
        summary = self.summary(3 * (means - means.mean(1, keepdim=True))).relu()
        # The notes count from A and the keys from C.
        keys = self.keys(summary).roll(-3, 1).mT.flatten(1)
        learnt = means[..., : 3 * CHANNELS]
        return keys, self.tonal(torch.cat([learnt.mean(1), learnt.amax(1)], 1))[:, 0]


class KeyEstimator(nn.Module):
    """The stream `tonality`, whose columns `features.facts` names. It carries no gradients."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        super().__init__()
        self.network = KeyNetwork().requires_grad_(False)
        self.network.load_state_dict(load_file(weights))

    @torch.no_grad()
    def forward(self, spectra: Spectra) -> Streams:
        keys, tonal = self.network(spectra.notes)
        seconds = spectra.lengths.to(keys.dtype) / SAMPLE_RATE
        columns = seconds[:, None], tonal.sigmoid()[:, None], keys.log_softmax(1)
        return {"tonality": Steps.single(torch.cat(columns, 1))}
