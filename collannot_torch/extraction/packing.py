"""A song as plain bytes."""

import math

import numpy as np
import torch

from collannot_torch.features.streams import Song

Shapes = dict[str, tuple[int, ...]]


def pack(song: Song) -> tuple[Shapes, bytes]:
    """The streams' shapes, and their values one after another as float32."""
    shapes = {name: tuple(values.shape) for name, values in song.items()}
    return shapes, b"".join(values.float().numpy(force=True).tobytes() for values in song.values())


def unpack(shapes: Shapes, data: bytes) -> Song:
    song, offset = {}, 0
    for name, shape in shapes.items():
        values = np.frombuffer(data, np.float32, math.prod(shape), offset)
        song[name] = torch.from_numpy(values.reshape(shape).copy())
        offset += values.nbytes
    return song
