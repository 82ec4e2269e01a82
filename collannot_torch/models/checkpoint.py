"""Build a header's model, and keep it in one safetensors file. Reading that runs no pickle."""

import hashlib
import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.io.files import replacing
from collannot_torch.models import format_1
from collannot_torch.models.extension import Extension
from collannot_torch.models.gmm import AnchorCRF, GaussianMixtures
from collannot_torch.models.header import METADATA_KEY, Header, read_header
from collannot_torch.models.kernel import KernelCRF
from collannot_torch.models.knn import WeightedVote
from collannot_torch.models.neural import NeuralCRF

MODELS = {"gmm": GaussianMixtures, "crf": AnchorCRF, "knn": WeightedVote, "kernel": KernelCRF}


def build_model(header: Header, encoder: nn.Module | None = None) -> nn.Module:
    """An untrained module from `Streams` to an `Output`, with every tensor in its final shape."""
    if header.base is not None:
        return Extension(header, build_model(header.base, encoder))
    if header.config.model == "end-to-end":
        return NeuralCRF(header, encoder)
    if header.config.model not in MODELS:
        raise CollannotError("this model is a module of its author's own: hand one to `Tagger.load` as `model`")
    if encoder is not None:
        raise CollannotError(f"a `{header.config.model}` model takes no encoder")
    return MODELS[header.config.model](header)


def fingerprint(description: dict[str, object], tensors: dict[str, Tensor]) -> str:
    """A hash of a stored header, whatever identity it names, and of the tensors."""
    digest = hashlib.sha256(json.dumps({**description, "identity": ""}).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]


def write_checkpoint(path: Path, header: Header, tensors: dict[str, Tensor]) -> None:
    """A file that is already there stays whole until the new one is."""
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    description = header.to_dict()
    description["identity"] = fingerprint(description, tensors)
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {METADATA_KEY: json.dumps(description)}))


def read_checkpoint(path: Path) -> tuple[Header, dict[str, Tensor]]:
    """The header and the state of a `Tagger`, in today's form whatever the file's format."""
    header = read_header(path)
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        description = json.loads(file.metadata()[METADATA_KEY])
    if fingerprint(description, tensors) != header.identity:
        raise CollannotError(f"{path} is damaged: its contents do not match its checksum")
    return format_1.upgrade(header, tensors) if description["format"] == 1 else (header, tensors)
