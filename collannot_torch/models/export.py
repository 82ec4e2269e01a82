"""A tagger as a program that runs without this package: with torch alone, or as ONNX."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.overrides import TorchFunctionMode

from collannot_torch.audio.recording import FADE, PAUSE, SILENCE
from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Steps
from collannot_torch.io.files import replacing
from collannot_torch.io.imports import require
from collannot_torch.models.header import Header

DESCRIPTION = "collannot.json"
CLIP_SECONDS = 30


class _FromFeatures(nn.Module):
    """Takes plain tuples, since a process without this package could not rebuild `Steps`."""

    def __init__(self, tagger: Any) -> None:
        super().__init__()
        self.tagger = tagger

    def forward(self, streams: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
        return self.tagger.score({name: Steps(*pair) for name, pair in streams.items()})


class _FromAudio(nn.Module):
    def __init__(self, tagger: Any, extractor: nn.Module, sample_rate: int) -> None:
        super().__init__()
        self.tagger, self.extractor, self.sample_rate = tagger, extractor, sample_rate

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        scores, chosen, values = self.tagger.decide(
            self.extractor(*trim(waveforms, lengths, self.sample_rate), beats=False)
        )
        return (scores, chosen, values) if values.shape[1] else (scores, chosen)


def trim(waveforms: Tensor, lengths: Tensor, sample_rate: int) -> tuple[Tensor, Tensor]:
    """Drop the silence at both ends of each row where reading a file drops it, and keep at least half a second."""
    size, pause = waveforms.shape[1], round(PAUSE * sample_rate)
    places = torch.arange(size)
    level = waveforms.abs() * (places < lengths[:, None])

    def lead_in(level: Tensor) -> Tensor:
        first = (level > SILENCE).float().argmax(1, keepdim=True)
        peak = (level * (places < first + pause)).amax(1, keepdim=True)
        return (level > FADE * peak).float().argmax(1)

    start = lead_in(level)
    end = (size - lead_in((level * (places >= start[:, None])).flip(1))).minimum(lengths)
    return waveforms.gather(1, (start[:, None] + places).clamp(max=size - 1)), (end - start).clamp(min=sample_rate // 2)


class _Traceable(TorchFunctionMode):
    """Stands in for the few calls that a trace would fix to one size, or that ONNX has no operator for."""

    def __init__(self, onnx: bool) -> None:
        super().__init__()
        for_onnx: dict[Any, Any] = {
            torch.linalg.inv_ex: _invert,
            torch.searchsorted: _search,
            torch.triu_indices: _triu,
        }
        self.substitutes: dict[Any, Any] = {Tensor.split: _split, **(for_onnx if onnx else {})}

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.substitutes.get(function, function)(*args, **kwargs or {})


def _split(tensor: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Models split long inputs to bound their memory. A trace would fix the number of pieces, and so the length."""
    dynamic = isinstance(tensor.shape[dim], torch.SymInt) or isinstance(split_size, torch.SymInt)
    return (tensor,) if dynamic else tensor.split(split_size, dim)


def _invert(matrices: Tensor) -> tuple[Tensor, None]:
    """Gauss-Jordan elimination, which needs no pivoting for the positive definite matrices that features invert."""
    size = matrices.shape[-1]
    identity = torch.eye(size)
    table = torch.cat([matrices, identity.expand_as(matrices)], -1)
    for place in range(size):
        column, row = table[..., place : place + 1], table[..., place : place + 1, :]
        table = table - (column - identity[:, place : place + 1]) * (row / row[..., place : place + 1])
    return table[..., size:], None


def _search(ordered: Tensor, values: Tensor, *, right: bool = False) -> Tensor:
    ordered, values = ordered[..., None, :], values[..., None]
    return (ordered <= values if right else ordered < values).sum(-1)


def _triu(rows: int, columns: int, offset: int = 0, **options: Any) -> Tensor:
    return torch.tensor([(row, column) for row in range(rows) for column in range(row + offset, columns)]).T


def write_program(path: Path, header: Header, tagger: nn.Module, extractor: nn.Module | None) -> None:
    """Write a program for the CPU and any number of songs: from audio if there is an `extractor`, else from features.

    The name's ending chooses the format. `DESCRIPTION` in it lists the inputs, the labels and the values.
    """
    if not (onnx := path.suffix == ".onnx") and path.suffix != ".pt2":
        raise CollannotError(f"the name of a program should end in .pt2 or .onnx, and {path} does not")
    if onnx:
        require("onnx", "exporting to ONNX", "onnx", "onnxscript")
    description: dict[str, Any] = {"labels": header.vocabulary.labels, "values": header.vocabulary.value_names}
    module: nn.Module
    if extractor is None:
        if onnx:
            raise CollannotError("an ONNX program takes audio as its input, and not features")
        streams = {
            name: (torch.zeros(2, 3 + place, shape.dims), torch.ones(2, dtype=torch.long))
            for place, (name, shape) in enumerate(header.layout.items())
        }
        shapes: tuple[Any, ...] = ({name: ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, {0: Dim.DYNAMIC}) for name in streams},)
        example: tuple[Any, ...] = (streams,)
        module = _FromFeatures(tagger)
        description["streams"] = {name: shape.dims for name, shape in header.layout.items()}
    else:
        settings = header.config.features
        if 1.5 * settings.section_seconds < CLIP_SECONDS or (settings.listen_seconds or CLIP_SECONDS) < CLIP_SECONDS:
            raise CollannotError(f"a program hears {CLIP_SECONDS} s as one section, and this model would cut them up")
        samples = CLIP_SECONDS * settings.sample_rate
        example, shapes = (torch.zeros(2, samples), torch.full((2,), samples)), ({0: Dim.DYNAMIC},) * 2
        module = _FromAudio(tagger, extractor, settings.sample_rate)
        description |= {"sample_rate": settings.sample_rate, "samples": samples}

    module = deepcopy(module).cpu().eval().requires_grad_(False)
    for tensor in (*module.parameters(), *module.buffers()):
        tensor.data = tensor.clone(memory_format=torch.contiguous_format)  # Torch warns when it saves a view.
    with _quietly(), replacing(path) as partial:
        with _Traceable(onnx):
            program = torch.export.export(module, example, dynamic_shapes=shapes)
        program.graph.eliminate_dead_code()  # Such as the beats, which few models read.
        program.graph_module.recompile()
        (_save_onnx if onnx else _save_torch)(program, json.dumps(description), partial)


def _save_torch(program: ExportedProgram, description: str, path: Path) -> None:
    # With its example, the program would refuse a batch of one and a single step, though it computes them rightly.
    program.example_inputs = None
    with path.open("wb") as file:
        torch.export.save(program, file, extra_files={DESCRIPTION: description})


def _save_onnx(program: ExportedProgram, description: str, path: Path) -> None:
    from onnxscript import optimizer

    names = ["scores", "chosen", "values"][: len(program.graph_signature.user_outputs)]
    try:
        # The exporter's own optimising takes many minutes on a graph of this size, so only constants are folded.
        converted = torch.onnx.export(program, output_names=names, optimize=False, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__).splitlines()[0]
        raise CollannotError(f"this model computes something that ONNX cannot, so use .pt2: {cause}") from error
    assert converted is not None
    optimizer.fold_constants(converted.model)
    optimizer.remove_unused_nodes(converted.model)
    for graph in converted.model.graphs():  # onnxruntime warns of each constant that folding has left over in a loop.
        for name, value in list(graph.initializers.items()):
            if not value.uses() and not value.is_graph_output():
                del graph.initializers[name]
    converted.model.metadata_props[DESCRIPTION] = description
    path.write_bytes(converted.model_proto.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters remark on their own internals, about which a user can do nothing."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logging.disable(level)
