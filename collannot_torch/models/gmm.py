"""The models of Duan et al. 2008: Gaussian mixtures over beat vectors (Section 4.1), and a CRF on them (Section 4.2).

A Gaussian's log density is linear in the monomials of `x` up to degree two, so all components of all mixtures are
one matrix product, and EM's sufficient statistics are sums of those same monomials.
"""

import math

import torch
from torch import Tensor, nn

from collannot_torch.features.streams import Steps, Streams, side_by_side
from collannot_torch.inference import Potentials
from collannot_torch.inference.decision import Output
from collannot_torch.models.header import Header
from collannot_torch.models.kernel import LinearRidge
from collannot_torch.models.layers import Projection, Readout, VectorModel, couple

NEGLIGIBLE = -30.0
"""A log ratio below which a component counts for nothing. Stopping here also keeps slow subnormal numbers away."""

MIXTURES_AT_ONCE = 16
STEPS_AT_ONCE = 4096
"""The steps of a whole batch that are scored together. This bounds the memory, however long the songs are."""


def monomials(points: Tensor, full: bool) -> Tensor:
    """`[1, x, x²]` for points `(..., dims)`, or with `full`, `[1, x, xxᵀ]`."""
    squares = (points[..., :, None] * points[..., None, :]).flatten(-2) if full else points.square()
    return torch.cat([torch.ones_like(points[..., :1]), points, squares], -1)


def component_shares(coefficients: Tensor, terms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Evaluate `coefficients` `([batch,] mixtures, components, terms)` at monomials `(batch, steps, terms)`.

    Returns each component's unnormalised share `(batch, mixtures, components, steps)`, their sum, and the mixture's
    log density, both `(batch, mixtures, 1, steps)`.
    """
    flat = coefficients.flatten(-3, -2).expand(terms.shape[0], -1, -1)
    log_shares = torch.bmm(flat, terms.mT).unflatten(1, coefficients.shape[-3:-1])
    largest = log_shares.detach().amax(2, keepdim=True)
    shares = log_shares.sub_(largest).clamp_(min=NEGLIGIBLE).mul_(1 / math.log(2)).exp2_()  # Faster than exp.
    total = shares.sum(2, keepdim=True)
    return shares, total, largest + total.log()


def inverses(matrices: Tensor) -> Tensor:
    """Of positive definite matrices. On several threads, `linalg.inv` hangs on large ones (pytorch#141358)."""
    identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
    roots = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(matrices).L, identity, upper=False)
    return roots.mT @ roots


class Mixtures(nn.Module):
    """Many Gaussian mixtures over the same space, with diagonal or `full` covariances.

    `logits` are the components' unnormalised log weights. `roots` are the square roots of the precisions, or with
    `full` their lower Cholesky factors, so that every value of the parameters is a density.
    """

    def __init__(self, mixtures: int, components: int, dims: int, full: bool = False) -> None:
        super().__init__()
        self.full = full
        root = torch.eye(dims) if full else torch.ones(dims)
        self.logits = nn.Parameter(torch.zeros(mixtures, components))
        self.means = nn.Parameter(torch.randn(mixtures, components, dims))
        self.roots = nn.Parameter(root.expand(mixtures, components, *root.shape).clone())

    @torch.no_grad()
    def assign(self, weights: Tensor, means: Tensor, covariances: Tensor) -> None:
        """Covariances are `(mixtures, components, dims)`, or with `full`, `(mixtures, components, dims, dims)`."""
        self.logits.copy_(weights.log())
        self.means.copy_(means)
        self.roots.copy_(torch.linalg.cholesky_ex(inverses(covariances)).L if self.full else covariances.rsqrt())

    def coefficients(self) -> Tensor:
        """What turns `monomials` into `log(weight × density)`, `(mixtures, components, terms)`."""
        if self.full:
            roots = self.roots.tril()
            precision, diagonal = roots @ roots.mT, roots.diagonal(dim1=2, dim2=3)
            linear, quadratic = (precision @ self.means[..., None])[..., 0], precision.flatten(2)
        else:
            linear, quadratic, diagonal = self.means * self.roots.square(), self.roots.square(), self.roots
        constant = (diagonal.abs().log() - (math.log(2 * math.pi) + linear * self.means) / 2).sum(2)
        return torch.cat([(self.logits.log_softmax(1) + constant)[..., None], linear, -quadratic / 2], 2)

    def forward(self, points: Steps) -> Tensor:
        """Each song's mean log density per step under each mixture, `(batch, mixtures)`."""
        steps = max(1, STEPS_AT_ONCE // points.values.shape[0])
        weights = points.mask.to(points.values.dtype) / points.lengths[:, None]
        coefficients = self.coefficients().split(MIXTURES_AT_ONCE)
        mean = weights.new_zeros(weights.shape[0], len(self.logits))
        for values, weight in zip(points.values.split(steps, 1), weights.split(steps, 1), strict=True):
            terms = monomials(values, self.full).flatten(0, 1)[None]
            densities = [component_shares(part, terms)[2] for part in coefficients]
            mean = mean + (torch.cat(densities, 1).view(-1, *weight.shape) * weight).sum(2).T
        return mean


class MixtureModel(VectorModel):
    """Projects beats, and scores them under the mixture of every state.

    The states are each label's (absent, present), and then each pair's (neither, second alone, first alone, both).
    The paper has no continuous targets. Here they are a linear regression on the mean beat.
    """

    def __init__(self, header: Header, pairs: int) -> None:
        super().__init__()
        settings, dims, values = header.config.gmm, header.sizes["components"], len(header.vocabulary.values)
        self.labels = len(header.vocabulary)
        self.projection = Projection(sum(shape.dims for shape in header.layout.values()), dims)
        self.mixtures = Mixtures(2 * self.labels + 4 * pairs, settings.components, dims, settings.covariance == "full")
        self.ridge = LinearRidge([dims], values) if values else None

    def encode(self, streams: Streams) -> Tensor:
        mean_beats, per_beat, lengths = self.listen(streams)
        values = mean_beats[:, :0] if self.ridge is None else self.ridge(mean_beats)
        return self.vectors(mean_beats, per_beat, lengths, values)

    def listen(self, streams: Streams) -> tuple[Tensor, Tensor, Tensor]:
        """Each song's mean projected beat, its log likelihood per beat `(batch, states)`, and its number of beats."""
        values, lengths = side_by_side(streams)
        beats = Steps(self.projection(values), lengths)
        return beats.mean(), self.mixtures(beats), lengths

    def vectors(self, mean_beats: Tensor, per_beat: Tensor, lengths: Tensor, values: Tensor) -> Tensor:
        raise NotImplementedError


class AnchorCRF(MixtureModel):
    """A CRF on the anchor space and the mean beat vector (Section 4.2)."""

    def __init__(self, header: Header) -> None:
        super().__init__(header, pairs=0)
        self.readout = Readout(header, extra=header.sizes["components"])

    def vectors(self, mean_beats: Tensor, per_beat: Tensor, lengths: Tensor, values: Tensor) -> Tensor:
        """The paper's set R. An anchor is a label's log likelihood ratio per beat, so it ignores the song's length."""
        return torch.cat([per_beat[:, 1::2] - per_beat[:, ::2], values, mean_beats], 1)


class GaussianMixtures(MixtureModel):
    """Chooses labels by the paper's posterior (Section 4.1).

    That is far too sure of itself, so the reported probabilities come from a readout of the evidence per beat.
    """

    log_prior: Tensor
    """The log probability of each state."""
    most_beats: Tensor
    """A song counts as at most this many independent beats. Infinity gives the paper's Eq. 5."""

    def __init__(self, header: Header) -> None:
        super().__init__(header, pairs=header.sizes["edges"])
        self.alpha = header.config.gmm.alpha
        self.readout = Readout(header, shared=False)
        self.register_buffer("log_prior", torch.zeros(len(self.mixtures.logits)))
        self.register_buffer("most_beats", torch.tensor(header.config.gmm.most_beats or math.inf))

    def vectors(self, mean_beats: Tensor, per_beat: Tensor, lengths: Tensor, values: Tensor) -> Tensor:
        """What one beat says for each label with the others at their base rates, the values, and the states' scores."""
        support, coupling = self.potentials(per_beat)
        if coupling is not None:
            support = support + coupling @ self.log_prior[1 : 2 * self.labels : 2].exp()
        return torch.cat([support, values, self.state_scores(per_beat, lengths)], 1)

    def read_out(self, vectors: Tensor) -> Output:
        support, scores = vectors[:, : -len(self.log_prior)], vectors[:, -len(self.log_prior) :]
        output: Output = self.readout(support)
        return output if self.training else output._replace(posterior=self.potentials(scores))

    def state_scores(self, per_beat: Tensor, lengths: Tensor) -> Tensor:
        return per_beat * lengths.minimum(self.most_beats)[:, None] + self.log_prior  # Eq. 5

    def potentials(self, scores: Tensor) -> Potentials:
        """The logarithm of Eq. 7, or with no pairs of Eq. 4, up to a constant, from each state's log score."""
        labels, edges = self.labels, self.readout.edges
        absent, present = scores[:, : 2 * labels].unflatten(1, (labels, 2)).unbind(2)
        if not len(edges):
            return Potentials(present - absent)
        neither, second, first, both = (self.alpha * scores[:, 2 * labels :]).unflatten(1, (-1, 4)).unbind(2)
        unary = (present - absent).index_add(1, edges[:, 0], first - neither)
        unary = unary.index_add(1, edges[:, 1], second - neither)
        return Potentials(unary, couple(both - first - second + neither, edges, labels))
