"""Filters and statistics along time that never let padding into a row's own steps."""

import torch
from torch import Tensor, nn

from collannot_torch.features.streams import Steps


def masked(series: Steps) -> Tensor:
    """The values, with zeros for padding."""
    return series.values if series.is_unpadded else series.values * series.mask[..., None].to(series.values.dtype)


def joined(*parts: Steps) -> Steps:
    """Series of one rate side by side, for as long as all of them last."""
    steps = min(part.values.shape[1] for part in parts)
    lengths = torch.stack([part.lengths for part in parts]).amin(0)
    return Steps(torch.cat([part.values[:, :steps] for part in parts], -1), lengths)


def halved(series: Steps) -> Steps:
    """Half the rate, after the low-pass filter [1, 2, 1] / 4."""
    values, lengths = series
    return Steps((values[:, :-2:2] + values[:, 2::2]).add_(values[:, 1:-1:2], alpha=2).mul_(0.25), (lengths - 1) // 2)


def pyramid(series: Steps, levels: int) -> list[Steps]:
    """The series at its own rate, at half of it, at a quarter, and so on."""
    return [series, *pyramid(halved(series), levels - 1)] if levels else []


def slope(series: Steps) -> Steps:
    """x[t + 1] − x[t − 1]. On a level of a pyramid this passes about an octave around a quarter of its rate."""
    return Steps(series.values[:, 2:] - series.values[:, :-2], series.lengths - 2)


def moving_average(series: Steps, reach: int) -> Tensor:
    """The mean from t − `reach` to t + `reach`, with zeros beyond a row's ends."""
    padded = nn.functional.pad(masked(series), (0, 0, reach, reach))
    return padded.unfold(1, 2 * reach + 1, 1).mean(-1)


def centred_blocks(series: Steps, size: int) -> tuple[Tensor, Tensor]:
    """Blocks that overlap by 3/4, less their means, `(batch, blocks, dims, size)`, and each row's count of them."""
    blocks = series.values.mT.contiguous().unfold(2, size, size // 4).transpose(1, 2)
    return blocks - blocks.mean(-1, keepdim=True), (series.lengths - size) // (size // 4) + 1


def average(values: Tensor, lengths: Tensor) -> Tensor:
    """`(batch, steps, ...)` to `(batch, ...)`, over each row's own steps."""
    return Steps(values.flatten(2), lengths).mean().unflatten(1, values.shape[2:])


def standardised(series: Steps, floor: float) -> tuple[Steps, Tensor]:
    """Zero mean and unit variance, and the deviations `(batch, dims)`, which are at least `floor`."""
    centred = series.values - series.mean()[:, None]
    deviations = (average(centred.square(), series.lengths) + floor**2).sqrt()
    return Steps(centred / deviations[:, None], series.lengths), deviations


def products(earlier: Steps, later: Steps, lag: int = 0) -> Tensor:
    """`(batch, dims, dims)`: the mean over t of earlier[t, i] × later[t + `lag`, j]."""
    second = masked(later)[:, lag:]
    return earlier.values[:, : second.shape[1]].mT @ second / (later.lengths - lag)[:, None, None]


def interval_sums(pairs: Tensor, count: int) -> Tensor:
    """`(batch, count)`: for k from 0, the sum of `pairs[:, i, j]` over j − i = k and over i − j = k."""
    padded = nn.functional.pad(pairs + pairs.mT, (0, count))
    return padded.flatten(1).unfold(1, count, padded.shape[2] + 1).sum(1)


def dependencies(series: Steps, ridge: float = 0.3) -> Tensor:
    """`(batch, dims (dims − 1) / 2)`: the entries above the diagonal of −(R + `ridge` I)⁻¹, R being the correlations.

    Like a partial correlation, each says how two series move together once the others are accounted for. Plain
    correlations mostly repeat that everything rises on a beat.
    """
    scores, _ = standardised(series, floor=0.01)
    dims, device = scores.values.shape[2], scores.values.device
    precision, _ = torch.linalg.inv_ex(products(scores, scores) + ridge * torch.eye(dims, device=device))
    rows, columns = torch.triu_indices(dims, dims, 1, device=device)
    return -precision[:, rows, columns]
