"""Loops whose length depends on the data. They run as plain Python, and `torch.export` records them as loops."""

from collections.abc import Callable

import torch
from torch import Tensor

SONGS_AT_ONCE = 4096


def settle(
    step: Callable[[Tensor, list[Tensor], list[Tensor]], list[Tensor]],
    state: list[Tensor],
    inputs: list[Tensor],
    songs_at_once: int = SONGS_AT_ONCE,
) -> list[Tensor]:
    """Replace each song's state by `step(number, state, inputs)`, counting from 0, while the song is pending.

    Every tensor has the songs on its first axis, and `state[0]`, bool, marks those that are pending. Python computes
    only for these. An exported program, whose shapes cannot follow the data, computes for all and keeps their results.
    """
    number = state[0].new_zeros((), dtype=torch.long)
    if torch.compiler.is_exporting():

        def body(number: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
            pairs = zip(step(number, list(state), inputs), state, strict=True)
            return number + 1, *(_where(state[0], new, old) for new, old in pairs)

        return list(torch.while_loop(lambda _, pending, *rest: pending.long().sum() > 0, body, (number, *state))[1:])
    state = [part.clone() for part in state]
    while len(pending := state[0].nonzero()[:, 0]):
        for rows in pending.split(songs_at_once):
            results = step(number, *([part.index_select(0, rows) for part in parts] for parts in (state, inputs)))
            for part, result in zip(state, results, strict=True):
                part.index_copy_(0, rows, result)
        number = number + 1
    return state


def repeat(
    step: Callable[[Tensor, list[Tensor]], list[Tensor]], state: list[Tensor], start: Tensor, stop: Tensor
) -> list[Tensor]:
    """Replace the state by `step(number, state)` for each number from `start` up to, but not including, `stop`."""
    if torch.compiler.is_exporting():

        def body(number: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
            return number + 1, *step(number, list(state))

        return list(torch.while_loop(lambda number, *state: number < stop, body, (start, *state))[1:])
    for number in torch.arange(int(start), int(stop), device=start.device):
        state = step(number, state)
    return state


def _where(rows: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """Take the marked rows from `new`. ONNX Runtime has no `where` for bool tensors."""
    rows = rows[:, None] if new.dim() == 2 else rows
    return (new & rows) | (old & ~rows) if new.dtype == torch.bool else torch.where(rows, new, old)
