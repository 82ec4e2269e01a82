"""The "pulse" feature set: learnt beats and tempo, and whether there is a pulse at all.

A temporal convolutional network (after Davies and Böck 2019) gives each frame's odds of a beat. A second, small network
scores each candidate tempo by how the first one's features repeat at fractions and multiples of its period. Dynamic
programming then places the beats at the chosen tempo.
"""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from collannot_torch.features.beats import follow_period, interval_costs
from collannot_torch.features.facts import FACTORS, TOLERANCE
from collannot_torch.features.onsets import interpolate
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.features.spectrum import autocorrelation
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.features.texture import Spectra
from collannot_torch.features.texture.bands import pooled
from collannot_torch.features.texture.cochleagram import BANDS, FRAME_RATE
from collannot_torch.features.texture.series import masked

WEIGHTS = Path(__file__).with_name("weights") / "pulse.safetensors"

PARTIAL_BANDS = 20
CHANNELS = 24
DILATIONS = (1, 2, 4, 8, 16, 32, 3, 12)
"""With kernels of 5 frames, a frame hears 3 s to either side."""

SLOWEST_BPM, PER_OCTAVE, CANDIDATES = 40, 60, 175
"""The candidate tempi lie 1.2% apart, from 40 to 299 BPM."""

FASTEST_BPM = SLOWEST_BPM * 2 ** (CANDIDATES / PER_OCTAVE)
MULTIPLES = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 3 / 2, 2, 3, 4)
CURVES = 8
"""A tempo is scored by the autocorrelation of this many learnt curves, at each of `MULTIPLES` times its period."""

REACH = 10 * FRAME_RATE
"""The longest lag, in frames, by which the chosen period is refined."""

FEWEST_BEATS = 3
"""A section that is shorter than this many beats has no pulse."""

TIGHTNESS = 200


def onset_frames(spectra: Spectra) -> Steps:
    """`(batch, frames, BANDS + PARTIAL_BANDS)`: each band's level about its mean, and how much partials have grown.

    The partials show the soft onsets of bowed, blown and sung notes, which hardly change a band's level.
    """
    levels = spectra.cochleagram.values - spectra.cochleagram.mean()[:, None]
    peaks = spectra.structure.values.relu()
    growth = nn.functional.pad(pooled((peaks[:, 2:] - peaks[:, :-2]).relu(), PARTIAL_BANDS), (0, 0, 1, 0))
    return Steps(torch.cat([levels, growth], 2), spectra.lengths // (SAMPLE_RATE // FRAME_RATE))


def lagged_products(curves: Steps, lags: int) -> Tensor:
    """`(batch, curves, lags)`: Σ_t x(t) x(t + lag) of each curve about its mean."""
    centred = masked(Steps(curves.values - curves.mean()[:, None], curves.lengths)).mT
    return autocorrelation(centred, 2 ** math.ceil(math.log2(centred.shape[2] + lags)))[..., :lags]


def refined_period(activation: Steps, period: Tensor) -> Tensor:
    """The period within 3% of the given one at whose multiples, up to `REACH`, the beats repeat best."""
    multiples = torch.arange(1, 33, device=period.device)
    changes = torch.arange(-75, 76, device=period.device) / 2500
    periods = period[:, None] * (1 + changes)
    products = interpolate(lagged_products(activation, 2 * REACH)[:, 0], (periods[..., None] * multiples).flatten(1))
    support = (products.unflatten(1, (-1, len(multiples))) * (period[:, None, None] * multiples < REACH)).sum(2)
    # Where nothing repeats, the given period stays, and rounding noise does not decide.
    return periods.gather(1, (support - changes.abs()).argmax(1, keepdim=True))[:, 0]


class PulseLogits(NamedTuple):
    beats: Tensor
    """`(batch, frames)`: the log-odds of a beat."""
    tempi: Tensor
    """`(batch, CANDIDATES)`."""
    pulse: Tensor
    """`(batch,)`: the log-odds that there is a pulse."""


class PulseNetwork(nn.Module):
    """The learnt part, from `onset_frames` to logits."""

    bpm: Tensor
    """`(CANDIDATES,)`: the candidate tempi."""
    interpolation: Tensor
    registers: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Linear(BANDS // 2 + BANDS + PARTIAL_BANDS, CHANNELS)
        self.filters = nn.ModuleList(
            nn.Conv2d(CHANNELS, CHANNELS, (1, 5), padding=(0, 2 * d), dilation=(1, d)) for d in DILATIONS
        )
        self.curves = nn.Linear(CHANNELS, CURVES)
        self.sound = nn.Linear(CHANNELS, 8)
        self.candidate = nn.Sequential(nn.Linear(CURVES * len(MULTIPLES) + 8 + 8, 48), nn.ReLU(), nn.Linear(48, 32))
        self.tempo = nn.Linear(32, 1)
        self.pulse = nn.Sequential(nn.Linear(32 + 2, 16), nn.ReLU(), nn.Linear(16, 1))
        places = torch.arange(CANDIDATES)
        self.register_buffer("bpm", SLOWEST_BPM * 2 ** (places / PER_OCTAVE), persistent=False)
        lags = torch.outer(60 * FRAME_RATE / self.bpm, torch.tensor(MULTIPLES)).flatten()
        interpolation = (1 - (lags[:, None] - torch.arange(int(lags.max()) + 1)).abs()).relu()
        self.register_buffer("interpolation", interpolation, persistent=False)
        # Overlapping triangles tell the network roughly how fast a candidate is.
        registers = (1 - (places[:, None] * 7 / (CANDIDATES - 1) - torch.arange(8)).abs()).relu()
        self.register_buffer("registers", registers, persistent=False)

    def forward(self, frames: Steps) -> PulseLogits:
        levels, growth = frames.values.split([BANDS, PARTIAL_BANDS], 2)
        rises = nn.functional.pad(levels.diff(dim=1).relu(), (0, 0, 1, 0))
        hidden = self.entry(torch.cat([pooled(levels, BANDS // 2) / 2, 2 * rises, 3 * growth], 2))
        # As images one pixel high with their channels last, for which convolutions have the fastest kernels.
        inside = frames.mask[:, None, None].to(hidden.dtype)
        hidden = hidden[:, None].permute(0, 3, 1, 2) * inside
        for convolution in self.filters:
            hidden = hidden + convolution(hidden.relu()) * inside
        features = hidden[:, :, 0].mT.relu()
        beats, others = self.curves(features).split([1, CURVES - 1], 2)
        curves = Steps(torch.cat([4 * beats.sigmoid(), others], 2), frames.lengths)
        sound = self.sound(Steps(features, frames.lengths).mean())
        context = sound[:, None].expand(-1, CANDIDATES, -1), self.registers.expand(sound.shape[0], -1, -1)
        candidates = self.candidate(torch.cat([3 * self.repetition(curves), *context], 2)).relu()
        tempi = self.tempo(candidates)[..., 0]
        best = (tempi.softmax(1)[..., None] * candidates).sum(1)
        evidence = torch.stack([curves.mean()[:, 0], (frames.lengths.clamp_max(500) / 500).to(best.dtype)], 1)
        return PulseLogits(beats[..., 0], tempi, self.pulse(torch.cat([best, evidence], 1))[:, 0])

    def repetition(self, curves: Steps) -> Tensor:
        """`(batch, CANDIDATES, CURVES × MULTIPLES)`: each curve's autocorrelation at each candidate's lags."""
        longest = self.interpolation.shape[1]
        pairs = (curves.lengths[:, None] - torch.arange(longest, device=curves.lengths.device)).clamp_min(0)
        means = lagged_products(curves, longest) / (pairs[:, None] + FRAME_RATE)
        correlation = nn.functional.linear(means / (means[..., :1] + 0.05), self.interpolation)
        return correlation.mT.unflatten(1, (CANDIDATES, -1)).flatten(2)


class PulseTracker(nn.Module):
    """The streams `tempo`, `beat_times` and `beat_counts`, which `features.facts` reads. They have no gradients."""

    costs: Tensor
    alike: Tensor

    def __init__(self, weights: Path = WEIGHTS) -> None:
        super().__init__()
        self.network = PulseNetwork().requires_grad_(False)
        self.network.load_state_dict(load_file(weights))
        ratios = self.network.bpm[:, None] / self.network.bpm / torch.tensor(FACTORS)[:, None, None]
        self.register_buffer("alike", (ratios.log().abs() < TOLERANCE).float(), persistent=False)
        self.register_buffer("costs", interval_costs(TIGHTNESS), persistent=False)

    @torch.no_grad()
    def forward(self, spectra: Spectra, beats: bool = True) -> Streams:
        """Without `beats`, which take as long as the rest, only `tempo` is returned."""
        return self.track(onset_frames(spectra), beats)

    def track(self, frames: Steps, beats: bool = True) -> Streams:
        logits = self.network(frames)
        chances = logits.tempi.softmax(1)
        levels = chances @ self.alike
        best = (levels[1] + 0.01 * chances).argmax(1, keepdim=True)
        near = chances * self.alike[1].index_select(0, best[:, 0])
        activation = Steps(logits.beats.sigmoid()[..., None], frames.lengths)
        period = refined_period(activation, 60 * FRAME_RATE * near.sum(1) / (near * self.network.bpm).sum(1))
        present = logits.pulse.sigmoid() * (frames.lengths >= FEWEST_BEATS * period)
        tempo = frames.lengths.to(period.dtype) / FRAME_RATE, present, 60 * FRAME_RATE / period
        octaves = levels.gather(2, best.expand(len(FACTORS), -1, -1))[..., 0]
        streams = {"tempo": Steps.single(torch.stack([*tempo, *octaves.unbind()], 1))}
        return streams | self.place_beats(activation, period) if beats else streams

    def place_beats(self, activation: Steps, period: Tensor) -> Streams:
        chances, last = activation.values[..., 0], activation.lengths[:, None] - 1
        gains = ((chances + 0.02) / 0.1).log() * activation.mask
        most_beats = chances.shape[1] / FRAME_RATE * FASTEST_BPM / 60
        _, beats = follow_period(gains, period, (torch.zeros_like(last), last), self.costs, most_beats)
        strengths = chances.gather(1, beats.values[..., 0].round().long().minimum(last)) * beats.mask
        odd_are_stronger = strengths[:, 1::2].sum(1) > strengths[:, ::2].sum(1)
        return {
            # A frame of the cochleagram is centred half a frame after its start.
            "beat_times": Steps((beats.values + 0.5) / FRAME_RATE, beats.lengths),
            "beat_counts": Steps.single(torch.stack([beats.lengths, odd_are_stronger], 1).to(period.dtype)),
        }
