"""Read the tensors of a format 1 model file into today's modules, which then give the same answers."""

import re
from dataclasses import replace

import torch
from torch import Tensor

from collannot_torch.models.gmm import Mixtures, inverses
from collannot_torch.models.header import Header
from collannot_torch.models.inputs import SKETCH_DIMS
from collannot_torch.models.kernel import SHARPNESS, Statistics

State = dict[str, Tensor]

RENAMED = {
    r"\.stakes$": ".weights",
    r"\.summaries\.": ".statistics.",
    r"\.likelihoods\.": ".",
    r"\.calibration\.": ".readout.",
    r"\.listeners\.": ".encoder.branches.",
    r"\.head\.standardise\.": ".head.ridge.standardise.",
    r"\.intercept$": ".bias",
    r"^model\.present$": "model.votes",
}


def upgrade(header: Header, stored: State) -> tuple[Header, State]:
    """Format 1 had no sizes in its header, and empty tensors for the parts that a model lacked."""
    state, sizes = {"sketches": torch.empty(0, SKETCH_DIMS)}, {}
    for name, tensor in stored.items():
        for old, new in RENAMED.items():
            name = re.sub(old, new, name)
        if name != "model.edges" and (tensor.numel() or name.endswith(".edges")):
            state[name] = tensor
    if header.config.model == "kernel" and header.config.kernel.linear:
        _sum_landmarks(header, state)
    for name, tensor in list(state.items()):
        if name.endswith(".dual"):
            state[name], sizes["landmarks"] = tensor * len(tensor), len(tensor)
        elif name.endswith("projection.basis"):
            sizes["components"] = tensor.shape[1]
        elif name == "model.votes":
            state[name], sizes["songs"] = tensor.float(), len(tensor)
        elif name == "model.readout.weight":
            sizes |= {"edges": len(state["model.readout.edges"]), "shared": 1}
            _neutral_readout(state, *tensor.shape)
    if header.config.model == "end-to-end":
        sizes = _split_head(state)
    if "model.mixtures.coefficients" in state:
        _factor_mixtures(state, sizes["components"], header.config.gmm.covariance == "full")
    crf = replace(header.config.crf, feature_edges="model.readout.edge_weight" in state)
    return replace(header, config=replace(header.config, crf=crf), sizes=sizes), state


def _neutral_readout(state: State, dims: int, labels: int) -> None:
    """Standardisation, gains and base rates were folded into the weights."""
    state |= {"model.readout.standardise.mean": torch.zeros(dims), "model.readout.standardise.scale": torch.ones(dims)}
    for name, shape in (("gain", (labels,)), ("base_rates", (labels,)), ("common_gain", ())):
        state[f"model.readout.{name}"] = torch.zeros(shape)


def _split_head(state: State) -> dict[str, int]:
    """The head gave the unary potentials themselves, beside a full matrix of couplings."""
    weight, bias, coupling, mask = (
        state.pop(f"model.{name}") for name in ("head.weight", "head.bias", "crf.coupling", "crf.edges")
    )
    (dims, labels), edges = weight.shape, mask.triu(1).nonzero()
    state |= {"model.head.ridge.linear.weight": weight.T * dims**0.5, "model.head.ridge.linear.bias": bias}
    _neutral_readout(state, labels, labels)
    state |= {
        "model.readout.bias": torch.zeros(labels),
        "model.readout.common_gain": torch.ones(()),
        "model.readout.edges": edges,
    }
    if len(edges):
        state["model.readout.edge_bias"] = ((coupling + coupling.T) / 2)[edges[:, 0], edges[:, 1]]
    return {"dims": dims, "edges": len(edges)}


def _sum_landmarks(header: Header, state: State) -> None:
    """A linear model was a linear kernel, with one landmark for each label."""
    landmarks, _, _, bias = (state.pop(f"model.ridge.{name}") for name in ("landmarks", "dual", "mix", "bias"))
    streams = (Statistics(shape, header.config.kernel) for shape in header.layout.values())
    widths = torch.tensor([width for stream in streams for width in stream.widths])
    scales = (SHARPNESS / widths).repeat_interleave(widths) * landmarks.shape[1] ** 0.5
    state |= {"model.ridge.linear.weight": landmarks.float() * scales, "model.ridge.linear.bias": bias}


def _factor_mixtures(state: State, dims: int, full: bool) -> None:
    """Each Gaussian was stored as the coefficients of its log density."""
    constant, linear, quadratic = state.pop("model.mixtures.coefficients").double().tensor_split([1, 1 + dims], 2)
    precision = -2 * quadratic.unflatten(2, (dims, dims)) if full else -2 * quadratic
    covariances = inverses(precision) if full else 1 / precision
    means = (covariances @ linear[..., None])[..., 0] if full else covariances * linear
    log_volume = (torch.linalg.eigvalsh(covariances) if full else covariances).log().sum(2)
    mixtures = Mixtures(*means.shape, full)  # type: ignore[call-arg]
    mixtures.assign((constant[..., 0] + (log_volume + (linear * means).sum(2)) / 2).softmax(1), means, covariances)
    state |= mixtures.state_dict(prefix="model.mixtures.")
