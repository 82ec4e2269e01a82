"""The way from features to probabilities as a `torch.export` program, which runs with torch alone."""

import json
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.overrides import TorchFunctionMode

from collannot_torch.features.streams import Steps
from collannot_torch.inference.decision import Decision
from collannot_torch.io.files import replacing
from collannot_torch.models.header import Header

DESCRIPTION = "collannot.json"


class _Scores(nn.Module):
    """Takes plain tuples, since a process without this package could not rebuild `Steps`."""

    def __init__(self, model: nn.Module, decision: Decision) -> None:
        super().__init__()
        self.model, self.decision = model, decision

    def forward(self, streams: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
        output = self.model({name: Steps(*pair) for name, pair in streams.items()})
        return self.decision.probabilities(output.potentials)


class _InOnePiece(TorchFunctionMode):
    """Models split long inputs to bound their memory. A trace would fix the number of pieces, and so the length."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.split and _splits_a_dynamic_axis(*args, **kwargs or {}):
            return (args[0],)
        return function(*args, **kwargs or {})


def _splits_a_dynamic_axis(tensor: Tensor, split_size: Any, dim: int = 0) -> bool:
    return isinstance(tensor.shape[dim], torch.SymInt)


def write_program(path: Path, header: Header, model: nn.Module, decision: Decision) -> None:
    """For the CPU, for any number of songs and of steps. `DESCRIPTION` lists the streams and the labels."""
    example = {
        name: (torch.zeros(2, 3 + place, shape.dims), torch.ones(2, dtype=torch.long))
        for place, (name, shape) in enumerate(header.layout.items())
    }
    shapes = {name: ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, {0: Dim.DYNAMIC}) for name in example}
    scores = deepcopy(_Scores(model, decision)).cpu().eval().requires_grad_(False)
    for tensor in (*scores.parameters(), *scores.buffers()):
        tensor.data = tensor.clone(memory_format=torch.contiguous_format)  # Torch warns when it saves a view.
    with _InOnePiece():
        program = torch.export.export(scores, (example,), dynamic_shapes=(shapes,))
    # With its example, the program would refuse a batch of one and a single step, though it computes them rightly.
    program.example_inputs = None
    description = {
        "streams": {name: shape.dims for name, shape in header.layout.items()},
        "labels": header.vocabulary.labels,
    }
    with replacing(path) as partial, partial.open("wb") as file:
        torch.export.save(program, file, extra_files={DESCRIPTION: json.dumps(description)})
