"""From the authors' TensorFlow checkpoints to our network.

Weight decay left most of the 561 first-layer filters without effect: all but 62 in `msd`, all but 185 in `mtt`. Their
outputs are constants, which are folded into the layers that read them. That removes most of the arithmetic.
"""

import math

import numpy as np
import torch
from torch import Tensor

from collannot_torch.features.backbones.musicnn import network
from collannot_torch.features.backbones.musicnn.network import Musicnn
from collannot_torch.features.backbones.musicnn.weights import read_checkpoint

LIVE_FILTERS = {"msd": (22, 14, 3, 6, 17), "mtt": (57, 66, 10, 12, 40)}
"""How many filters of each of the five shapes have an effect."""

TIMBRAL_FILTERS = 204
TEMPORAL_FILTERS = 51
NORM_EPSILON = 1e-3
DEAD_DEVIATION = 5e-3
"""A filter counts as constant if its normalised output varied less than this over the training data."""
NEGLIGIBLE = 1e-15
"""Smaller weights become zero: their products are subnormal numbers, on which many CPUs are very slow."""

# fmt: off
TAGS = {
    "msd": (
        "rock", "pop", "alternative", "indie", "electronic", "female vocalists", "dance", "00s", "alternative rock",
        "jazz", "beautiful", "metal", "chillout", "male vocalists", "classic rock", "soul", "indie rock", "Mellow",
        "electronica", "80s", "folk", "90s", "chill", "instrumental", "punk", "oldies", "blues", "hard rock", "ambient",
        "acoustic", "experimental", "female vocalist", "guitar", "Hip-Hop", "70s", "party", "country", "easy listening",
        "sexy", "catchy", "funk", "electro", "heavy metal", "Progressive rock", "60s", "rnb", "indie pop", "sad",
        "House", "happy",
    ),
    "mtt": (
        "guitar", "classical", "slow", "techno", "strings", "drums", "electronic", "rock", "fast", "piano", "ambient",
        "beat", "violin", "vocal", "synth", "female", "indian", "opera", "male", "singing", "vocals", "no vocals",
        "harpsichord", "loud", "quiet", "flute", "woman", "male vocal", "no vocal", "pop", "soft", "sitar", "solo",
        "man", "classic", "choir", "voice", "new age", "dance", "male voice", "female vocal", "beats", "harp", "cello",
        "no voice", "weird", "country", "metal", "female voice", "choral",
    ),
}
"""The tags that each network was trained on, in the order of its outputs and in its authors' spelling."""
# fmt: on

Shape = tuple[int, ...]
Layer = dict[str, Tensor]
"""A layer's variables, by TensorFlow's names."""


def load_musicnn(name: str) -> Musicnn:
    """The network trained on the Million Song Dataset (`msd`) or on MagnaTagATune (`mtt`), ready for fine-tuning."""
    layers = _read_layers(read_checkpoint(name))
    convolutions = [layers[_numbered("conv2d", index)] for index in range(8)]
    input_norm, *norms, pooled_norm, dense_norm = (layers[_numbered("batch_normalization", i)] for i in range(11))
    activations = [_activation(layer, norm) for layer, norm in zip(convolutions, norms, strict=True)]
    alive = [_deviation(norm) > DEAD_DEVIATION for norm in norms[:5]]
    state = dict(zip(("input_scale", "input_shift"), _scale_and_shift(input_norm), strict=True))

    for index, kept in enumerate(alive):
        state[f"front.{index}.kernel"] = convolutions[index]["kernel"][:, :, 0, kept].permute(2, 0, 1)
        state |= {f"front.{index}.{key}": value[kept] for key, value in activations[index].items()}

    kept = torch.cat(alive)
    constants = torch.cat([_at_rest(activation) for activation in activations[:5]])[~kept]
    kernels = [layer["kernel"][:, :, 0] for layer in convolutions[5:]]
    kernels[0] = torch.cat([kernels[0][:, kept], constants[None] @ kernels[0][:, ~kept]], 1)
    for index, (kernel, activation) in enumerate(zip(kernels, activations[5:], strict=True)):
        state[f"middle.{index}.linear.weight"] = kernel.flatten(0, 1).T
        state |= {f"middle.{index}.{key}": value for key, value in activation.items()}

    scale, shift = _scale_and_shift(pooled_norm)
    dense = layers["dense"]
    weight = (scale[:, None] * dense["kernel"]).unflatten(0, (-1, 2)).transpose(0, 1)  # Maxima and means alternate.
    front, middle = weight[:, : len(kept)], weight[:, len(kept) :]
    state["dense.weight"] = torch.cat([front[:, kept], middle], 1).flatten(0, 1).T
    bias = dense["bias"] + shift @ dense["kernel"] + constants @ front[:, ~kept].sum(0)
    state |= _activation({"bias": bias}, dense_norm)
    state |= {"output.weight": layers["dense_1"]["kernel"].T, "output.bias": layers["dense_1"]["bias"]}

    with torch.random.fork_rng(devices=[]):
        musicnn = Musicnn([int(mask.sum()) for mask in alive])
    musicnn.load_state_dict(state)
    return musicnn


def _scale_and_shift(norm: Layer) -> tuple[Tensor, Tensor]:
    scale = norm["gamma"] / (norm["moving_variance"] + NORM_EPSILON).sqrt()
    return scale, norm["beta"] - scale * norm["moving_mean"]


def _deviation(norm: Layer) -> Tensor:
    """The standard deviation of a batch norm's output over the training data."""
    return _scale_and_shift(norm)[0].abs() * norm["moving_variance"].sqrt()


def _activation(layer: Layer, norm: Layer) -> dict[str, Tensor]:
    scale, shift = _scale_and_shift(norm)
    return {"activation.bias": layer["bias"], "activation.scale": scale, "activation.shift": shift}


def _at_rest(activation: dict[str, Tensor]) -> Tensor:
    """What a filter gives when its kernel is zero."""
    return activation["activation.scale"] * activation["activation.bias"].relu() + activation["activation.shift"]


def _numbered(kind: str, index: int) -> str:
    return f"{kind}_{index}" if index else kind


def _variable_shapes() -> dict[str, Shape]:
    channels = 2 * TIMBRAL_FILTERS + 3 * TEMPORAL_FILTERS
    width = network.MIDDLE_WIDTH
    pooled = 2 * (channels + network.MIDDLE_LAYERS * width)
    convolutions: list[Shape] = [
        *((7, bands, 1, TIMBRAL_FILTERS) for bands in network.TIMBRAL_BANDS),
        *((frames, 1, 1, TEMPORAL_FILTERS) for frames in network.TEMPORAL_FRAMES),
        *((7, inputs, 1, width) for inputs in (channels, width, width)),
    ]
    dense: list[Shape] = [(pooled, network.EMBEDDING_WIDTH), (network.EMBEDDING_WIDTH, network.TAG_COUNT)]
    shapes: dict[str, Shape] = {"beta1_power": (), "beta2_power": ()}
    for kind, kernels in {"conv2d": convolutions, "dense": dense}.items():
        for index, kernel in enumerate(kernels):
            shapes |= {f"{_numbered(kind, index)}/kernel": kernel, f"{_numbered(kind, index)}/bias": kernel[-1:]}
    for index, size in enumerate([1, *(kernel[-1] for kernel in convolutions), pooled, network.EMBEDDING_WIDTH]):
        for variable in ("beta", "gamma", "moving_mean", "moving_variance"):
            shapes[f"{_numbered('batch_normalization', index)}/{variable}"] = (size,)
    return shapes


def _read_layers(checkpoint: bytes) -> dict[str, Layer]:
    """The file holds float32 variables in the order of their names, each trained one followed by Adam's two moments."""
    layers: dict[str, Layer] = {}
    offset = 0
    for name, shape in sorted(_variable_shapes().items()):
        layer, _, variable = name.partition("/")
        values = np.frombuffer(checkpoint, "<f4", math.prod(shape), offset).reshape(shape)
        layers.setdefault(layer, {})[variable] = torch.from_numpy(np.where(abs(values) < NEGLIGIBLE, 0, values))
        offset += values.nbytes * (3 if variable in ("kernel", "bias", "beta", "gamma") else 1)
    return layers
