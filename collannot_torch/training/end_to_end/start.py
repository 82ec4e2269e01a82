"""Where tuning starts: the pretrained backbone, under a head that already fits it.

A random head would send large, meaningless gradients into the pretrained layers.
"""

import torch
from torch import Tensor

from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones.musicnn import load_musicnn
from collannot_torch.io.progress import track
from collannot_torch.models.end_to_end import EndToEnd
from collannot_torch.models.readout import Readout, couple
from collannot_torch.training.crf import fit_readout
from collannot_torch.training.job import Job
from collannot_torch.training.moments import Moments
from collannot_torch.training.ridge import SONGS_AT_ONCE, solve, tasks_of

NOISE = 2.0
"""The ridge penalty, for song vectors of unit length and labels of unit variance."""

DEAD_DEVIATION = 0.05
"""Some of the backbone's channels hardly vary, and standardising them must not amplify their rounding."""

MOST_DIMS = 8192


def start(model: EndToEnd, job: Job) -> None:
    """Ridge regression on each song's mean step, and a CRF on the scores that it gives to artists left out."""
    for name, listener in model.listeners.items():
        listener.network = load_musicnn(name).to(job.run.device)
    head, labels = model.head, len(job.vocabulary)
    songs = _mean_steps(model, job)
    moments = Moments(songs.split(SONGS_AT_ONCE))
    floor = DEAD_DEVIATION if model.listeners else 0.0
    head.standardise.mean, head.standardise.scale = moments.mean, moments.inverse(moments.deviation.clamp(min=floor))
    weight, intercept, scores = _regress(head.standardise(songs), job)

    readout = Readout()
    fit_readout(readout, scores, job, shared=False)
    head.weight.data, head.bias.data = weight @ readout.weight, intercept @ readout.weight + readout.bias
    head.attention.data = songs.new_zeros(songs.shape[1], len(job.vocabulary.categories))
    model.crf.coupling.copy_(couple(readout.edge_bias, job.edges, labels))
    model.crf.edges.copy_(couple(torch.ones_like(readout.edge_bias), job.edges, labels))


def _mean_steps(model: EndToEnd, job: Job) -> Tensor:
    if (dims := model.encode(next(job.batches())).values.shape[2]) > MOST_DIMS:
        raise CollannotError(f"end-to-end takes its own waveforms, or up to {MOST_DIMS} values per step, not {dims}")
    means = (song for streams in job.batches() for song in model.encode(streams).mean())
    return torch.stack(list(track(means, "Listening", len(job.known))))


def _regress(songs: Tensor, job: Job) -> tuple[Tensor, Tensor, Tensor]:
    """Weights `(dims, labels)`, intercepts, and the scores `(songs, labels)` with each song's artist left out."""
    scale = songs.shape[1] ** -0.5
    features = torch.nn.functional.pad(songs * scale, (0, 1), value=1.0)
    targets = (job.present.float() - job.base_rates) * job.known / (job.base_rates * (1 - job.base_rates)).sqrt()
    weights, scores = songs.new_zeros(features.shape[1], targets.shape[1]), torch.zeros_like(targets)
    for labels in tasks_of(job.known):
        (rows,) = job.known[:, labels].any(1).nonzero(as_tuple=True)
        fit = solve(features, targets[:, labels], rows, job.groups, songs.new_tensor(NOISE))
        weights[:, labels], scores[:, labels] = fit
    return weights[:-1] * scale, weights[-1], scores
