"""What every method hands to inference, and what may be known beforehand."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from collannot_torch.errors import CollannotError


class Potentials(NamedTuple):
    """An annotation y in {0, 1}^labels scores `y·u + y'Wy / 2` (the exponent of Duan et al. 2008, Eq. 8)."""

    unary: Tensor
    """u, `(batch, labels)`."""
    coupling: Tensor | None = None
    """W, symmetric with a zero diagonal: `(labels, labels)`, or `(batch, labels, labels)` for one per song."""

    def score(self, chosen: Tensor) -> Tensor:
        """`(batch,)`, for the annotations `(batch, labels)`."""
        chosen = chosen.to(self.unary.dtype)
        field = self.unary if self.coupling is None else self.unary + messages(chosen, self.coupling) / 2
        return (chosen * field).sum(-1)


class Evidence(NamedTuple):
    """Labels that are fixed, even where that breaks a count."""

    present: Tensor
    """`(batch, labels)` bool. Means nothing where `known` is false."""
    known: Tensor
    """`(batch, labels)` bool."""


def messages(senders: Tensor, coupling: Tensor) -> Tensor:
    """What labels `(batch, n)` add to others' scores `(batch, m)` through `(n, m)` or `(batch, n, m)` couplings."""
    return senders @ coupling if coupling.dim() == 2 else (senders[:, None] @ coupling)[:, 0]


def pair_mask(pairs: Tensor, labels: int) -> Tensor:
    """`pairs` as a symmetric `(labels, labels)` bool tensor with a false diagonal."""
    mask = torch.as_tensor(pairs, dtype=torch.bool)
    if mask.shape != (labels, labels):
        raise CollannotError(f"expected label pairs as a mask of shape ({labels}, {labels}), got {tuple(mask.shape)}")
    return (mask | mask.T).fill_diagonal_(False)


def full_precision(tensor: Tensor) -> AbstractContextManager[object]:
    """Switch autocast off where it is on. An idle switch would stay in an exported program."""
    device = "cuda" if tensor.is_cuda else "cpu"
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()
