"""The steps of expectation maximisation, for the mixtures of all states at once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from collannot_torch.config import GmmSettings
from collannot_torch.features.streams import Steps
from collannot_torch.models.gmm import Mixtures, component_shares, monomials

VARIANCE_FLOOR = 1e-4
BACKGROUND_ITERATIONS = 20
PIECE_STEPS = 128


class States(NamedTuple):
    """Which mixtures each song is fitted to: one for every label and pair."""

    of_songs: Tensor
    """`(songs, labels + pairs)`, and `total` where the state is unknown."""
    total: int


def expect(coefficients: Tensor, terms: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The E step: sums of monomials `(pieces, mixtures, components, terms)`, log likelihoods `(pieces, mixtures)`."""
    shares, total, log_density = component_shares(coefficients, terms)
    responsibilities = shares.mul_(weights[:, None, None] / total)
    sums = torch.bmm(responsibilities.flatten(1, 2), terms).unflatten(1, shares.shape[1:3])
    return sums, (log_density[:, :, 0] * weights[:, None]).sum(2)


def states_of(present: Tensor, known: Tensor, edges: Tensor) -> States:
    """Each song's state of each label and pair, numbered in the order of `MixtureModel`."""
    first, second = edges.T
    values = torch.cat([present.long(), 2 * present[:, first] + present[:, second]], 1)
    known = torch.cat([known, known[:, first] & known[:, second]], 1)
    sizes = [2] * present.shape[1] + [4] * len(edges)
    starts = values.new_tensor([0, *sizes[:-1]]).cumsum(0)
    return States((starts + values).where(known, sum(sizes)), sum(sizes))


def log_priors(states: States, labels: int) -> Tensor:
    """`P(y)` of Eq. 7 for each state. Every state is given half a song."""
    counts = states.of_songs.flatten().bincount(minlength=states.total + 1)[:-1] + 0.5
    tables = counts[: 2 * labels].view(-1, 2), counts[2 * labels :].view(-1, 4)
    return torch.cat([table.log().log_softmax(1).flatten() for table in tables])


def maximise(mixtures: Mixtures, sums: Tensor) -> None:
    """The M step, from sums of monomials `(mixtures, components, terms)`."""
    counts, dims = sums[..., 0], mixtures.means.shape[2]
    means, squares = (sums[..., 1:] / counts[..., None]).tensor_split([dims], -1)
    if mixtures.full:
        covariances = squares.unflatten(-1, (dims, dims)) - means[..., :, None] * means[..., None, :]
        covariances = covariances + VARIANCE_FLOOR * torch.eye(dims, device=sums.device)
    else:
        covariances = (squares - means.square()).clamp(min=0) + VARIANCE_FLOOR
    mixtures.assign(counts / counts.sum(-1, keepdim=True), means, covariances)


def sample_steps(songs: Callable[[], Iterable[Tensor]], count: int) -> Tensor:
    """Up to `count` different steps, spread evenly over the pieces of `count` songs at most, which are read twice."""
    counts = [-(-len(points) // PIECE_STEPS) for points in songs()]
    kept = torch.randperm(len(counts))[:count].sort().values.tolist()
    pieces = [(song, start) for song in kept for start in range(counts[song])]
    chosen = {pieces[piece] for piece in torch.randperm(len(pieces))[:count].tolist()}
    sampled = (
        points[start :: counts[song]]
        for song, points in enumerate(songs())
        for start in range(counts[song])
        if (song, start) in chosen
    )
    return torch.cat([piece[torch.randperm(len(piece))[: count // len(chosen)]] for piece in sampled])


def fit_background(points: Tensor, settings: GmmSettings) -> Tensor:
    """One mixture of all music, from which every state's starts: its components' mean monomials."""
    terms = monomials(points, settings.covariance == "full")
    overall = terms.mean(0).double()
    centres = points[torch.randint(len(points), (settings.components,))]
    nearest = one_hot(torch.cdist(points, centres).argmin(1), len(centres))
    sums = overall + nearest.T.float() @ terms
    mixture = Mixtures(1, len(centres), points.shape[1], settings.covariance == "full")
    for _ in range(BACKGROUND_ITERATIONS):
        maximise(mixture, sums[None])
        expected, _ = expect(mixture.coefficients()[None], terms[None], torch.ones_like(terms[None, :, 0]))
        sums = overall + expected[0, 0]
    return sums / sums[:, :1]


class Pieces(NamedTuple):
    """Songs cut into pieces of nearly one length, the longest first, so that the E step's products are full.

    A piece is every n-th step of a song, and so a fair sample of it.
    """

    points: Tensor
    """`(pieces, steps, dims)`."""
    weights: Tensor
    """How many steps each of `(pieces, steps)` stands for, which is zero for padding."""
    rows: Tensor
    lengths: list[int]

    @classmethod
    def cut(cls, beats: Steps, rows: Tensor, weights: Tensor, sketch: bool) -> "Pieces":
        """With `sketch`, a song's first piece stands for all of it."""
        pieces = []
        for song, length in enumerate(beats.lengths.tolist()):
            count = -(-length // PIECE_STEPS)
            pieces += [(beats.values[song, start:length:count], song) for start in range(1 if sketch else count)]
        points, owners = zip(*sorted(pieces, key=lambda piece: -len(piece[0])), strict=True)
        songs, lengths = torch.tensor(owners), torch.tensor([len(piece) for piece in points])
        padded = Steps(pad_sequence(list(points), batch_first=True), lengths)
        each = weights[songs] * (beats.lengths[songs] / lengths if sketch else 1)
        return cls(padded.values, padded.mask * each[:, None], rows[songs], lengths.tolist())
