"""A model's header and tensors in one safetensors file. Reading it runs no pickle."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.io.files import replacing
from collannot_torch.models.header import METADATA_KEY, Header


def fingerprint(description: str, tensors: dict[str, Tensor]) -> str:
    """A hash of a header's JSON, whatever identity it names, and of the tensors."""
    digest = hashlib.sha256(json.dumps({**json.loads(description), "identity": ""}).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]


def write_checkpoint(path: Path, header: Header, module: nn.Module) -> None:
    """A file that is already there stays whole until the new one is."""
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    header = replace(header, identity=fingerprint(header.to_json(), tensors))
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {METADATA_KEY: header.to_json()}))


def read_checkpoint(path: Path, header: Header, module: nn.Module) -> None:
    """Fill a module that was built from the file's header. Its tensors take their shapes from the file."""
    with safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        description = file.metadata()[METADATA_KEY]
    if fingerprint(description, tensors) != header.identity:
        raise CollannotError(f"{path} is damaged: its contents do not match its checksum")
    slots = module.state_dict(keep_vars=True)
    if odd := sorted(slots.keys() ^ tensors.keys()):
        raise CollannotError(f"{path} was written by a release with another model, which differs in {odd[0]}")
    for name, slot in slots.items():
        slot.data = tensors[name]
