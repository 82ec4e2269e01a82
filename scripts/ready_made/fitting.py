"""Fit one ready-made model: the config's `KernelCrf`, linear in the means of its streams."""

from dataclasses import replace
from typing import cast

import torch
from collannot_torch.models.summary import Summary
from torch import Tensor

from collannot_torch.config import Config
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FACTS, SAMPLE_RATE
from collannot_torch.features.streams import Song, collate, in_batches
from collannot_torch.models.header import Header, StreamShape
from collannot_torch.models.inputs import conform
from collannot_torch.models.kernel import KernelCrf
from collannot_torch.tagger import Tagger
from collannot_torch.training.moments import Moments, fit_standardise

from .calibration import calibrate
from .evidence import CONFLICTS, GENRES, QUESTIONS, VOCABULARY, teacher_weights
from .probes import Probes
from .regression import Linear, Regression, weigh_streams
from .songs import Songs

IDLE = 1e-3
"""A column that varies less than this share of its stream's median is left out: on other music it would saturate."""

TEACHER_PENALTY = 0.25
"""As a share of the penalty for people's answers, which are noisier."""

NON_MUSIC_PENALTY, NO_GENRE = 0.15, -3.0

THRESHOLD, GENRE_THRESHOLD = 0.5, 0.35
"""The probability from which a label is said although its category has enough without it."""


def header_for(config: Config) -> Header:
    """Statistics beyond the mean change with a song's length, and the training songs are all short."""
    streams = FeatureExtractor(config.features)(torch.randn(1, SAMPLE_RATE))
    names = ("bpm", *(config.streams or sorted(streams.keys() - set(FACTS))))
    config = replace(config, streams=names, kernel=replace(config.kernel, linear=True, statistics=("mean",)))
    layout = {name: StreamShape(streams[name].values.shape[2], 1) for name in names}
    return Header(config, VOCABULARY, layout, reads_audio=True, conflicts=CONFLICTS)


class Fitter:
    """Fits a model on `songs`, up to the calibration, which `tagger` adds."""

    def __init__(self, header: Header, songs: Songs, probes: Probes) -> None:
        self.header, self.songs = header, songs
        self.widths = [shape.dims for shape in header.layout.values()]
        self.model = KernelCrf(header.config.kernel, header.layout)
        self.scalings = [cast(Summary, summary).standardise for summary in self.model.summaries]
        for scaling, name in zip(self.scalings, header.layout, strict=True):
            moments = Moments([torch.cat([song[name] for song in songs.features])])
            fit_standardise(scaling, moments)
            scaling.scale *= moments.deviation > IDLE * moments.deviation.median()
        standardise, means = self.model.ridge.standardise, self._means(songs.features)
        fit_standardise(standardise, Moments([means]))
        self.vectors, self.non_music = standardise(means), standardise(self._means(probes.non_music))
        originals = [row for row, path in enumerate(songs.paths) if path in probes.copies]
        copies = self._means([probes.copies[songs.paths[row]] for row in originals])
        self.shifts = standardise(copies) - self.vectors[originals]
        self.cues, self.held_out_cues = self._fit_cues()

    def tagger(self, prior: Tensor | None = None) -> Tagger:
        """`prior` holds couplings to start from."""
        crf = calibrate(self.held_out_cues, self.songs.targets, self.songs.people, prior)
        unary = Linear(self.cues.weight @ crf.weight, self.cues.bias @ crf.weight + crf.bias)
        return self._assemble(self._without_genre_for_non_music(unary), crf.coupling)

    def regression(self, targets: Tensor) -> tuple[Regression, Tensor]:
        """A regression whose streams are weighed for these targets, and its penalty."""
        importance, penalty = weigh_streams(self.vectors, self.widths, targets, self.songs.artists)
        return Regression(self.vectors, importance, self.shifts, self.songs.sets, self.songs.artists), penalty

    def _means(self, songs: list[Song]) -> Tensor:
        batches = in_batches((conform(song, self.header.layout) for song in songs), lambda song: song)
        return torch.cat([torch.cat(self.model.blocks(collate(batch)), 1) for batch in batches])

    def _fit_cues(self) -> tuple[Linear, Tensor]:
        """Two cues for each question: a regression on its answers, if people gave any, and its teacher."""
        songs, direct = self.songs, self._teacher_as_read()
        answers = torch.where(songs.people.isnan().all(0), torch.nan, songs.targets)
        unread = songs.teacher - self.vectors @ direct
        weight, bias = torch.stack([torch.zeros_like(direct), direct], 1), torch.zeros(2, len(QUESTIONS))
        held_out = torch.einsum("sd,dcq->scq", self.vectors, weight)
        # The mode lies in other streams than all the rest, and would be drowned in a common mix.
        modal = torch.tensor([VOCABULARY.labels[question.label][0] == "tonality" for question in QUESTIONS])
        for group in (modal, ~modal):
            regression, penalty = self.regression(answers[:, group])
            for cue, (targets, share) in enumerate(((answers, 1), (unread, TEACHER_PENALTY))):
                fitted, values = regression.fit(targets[:, group], share * penalty)
                weight[:, cue, group] += fitted.weight
                bias[cue, group] = fitted.bias
                held_out[:, cue, group] += values
        return Linear(weight.flatten(1), bias.flatten()), held_out

    def _teacher_as_read(self) -> Tensor:
        """`(dims, questions)`: the part of each teacher that lies in the model's own streams, and needs no fitting."""
        weights, layout = teacher_weights(), self.header.layout.items()
        raw = torch.cat([weights.get(name, torch.zeros(shape.dims, len(QUESTIONS))) for name, shape in layout])
        scale = torch.cat([scaling.scale for scaling in self.scalings])
        return torch.where(raw != 0, raw / (scale * self.model.ridge.standardise.scale)[:, None], 0)

    def _without_genre_for_non_music(self, unary: Linear) -> Linear:
        """Add the function that is nearest to zero on music and makes all genres alike on speech and noise."""
        vectors = torch.cat([self.vectors, self.non_music])
        rows = torch.arange(len(vectors))
        even = torch.full(vectors.shape[1:], 1 / vectors.shape[1])
        targets = torch.zeros(len(vectors), len(VOCABULARY))
        targets[len(self.vectors) :, GENRES] = NO_GENRE - unary(self.non_music)[:, GENRES]
        regression = Regression(vectors, even, self.shifts, sets=torch.zeros_like(rows), artists=rows)
        change, _ = regression.fit(targets, torch.tensor(NON_MUSIC_PENALTY))
        return Linear(unary.weight + change.weight, unary.bias + change.bias)

    def _assemble(self, unary: Linear, coupling: Tensor) -> Tagger:
        """A linear kernel keeps one vector for each label, to which it compares a song stream by stream."""
        ridge, readout, labels = self.model.ridge, self.model.readout, len(VOCABULARY)
        ones, widths = torch.ones(1, sum(self.widths)), torch.tensor(self.widths)
        scales = torch.cat(list(ridge.kernels(ones, ones, self.widths)))[:, 0] / widths
        ridge.landmarks = (unary.weight.T / scales.repeat_interleave(widths)).half()
        ridge.dual, ridge.mix, ridge.intercept = torch.eye(labels), torch.ones(len(widths), labels), torch.zeros(labels)
        readout.weight, readout.bias, readout.edges = torch.eye(labels), unary.bias, coupling.triu().nonzero()
        readout.edge_bias = coupling[tuple(readout.edges.T)]
        tagger = Tagger(self.header, self.model).eval()
        decision = tagger.decision
        decision.thresholds, decision.stakes = torch.full((labels,), THRESHOLD), torch.ones(labels)
        decision.thresholds[GENRES] = GENRE_THRESHOLD
        decision.base_rates = decision.probabilities(readout(self.vectors @ unary.weight)).mean(0)
        return tagger
