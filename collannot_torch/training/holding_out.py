"""What is left out together when a training song is scored: its artist, unless that takes its labels away too.

Left out with the only artist that has it, a label scores lowest just where it is true. A model that learns from such
scores says the opposite of what it was taught.
"""

import logging
from collections.abc import Iterator

import torch
from torch import Tensor

from collannot_torch.training.job import Job

logger = logging.getLogger(__name__)


def plan_holding_out(job: Job) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Masks `(labels,)` that divide the labels, each with its groups: artists, else single songs, else none."""
    songs = torch.arange(len(job.groups), device=job.groups.device)
    by_artist, by_song = _bear_holding_out(job, job.groups), _bear_holding_out(job, songs)
    yield by_artist, job.groups
    for labels, groups, unit in ((~by_artist & by_song, songs, "artist"), (~by_artist & ~by_song, None, "song")):
        if names := dict.fromkeys(job.vocabulary.labels[label][0] for label in labels.nonzero()[:, 0].tolist()):
            logger.warning(
                f"In {', '.join(names)}, labels mostly rest on one {unit} each, so their probabilities are too sure"
            )
            yield labels, groups


def _bear_holding_out(job: Job, groups: Tensor) -> Tensor:
    """`(labels,)`: the categories in which most examples are of labels that several groups have and several lack."""

    def in_several(cells: Tensor) -> Tensor:
        return (cells & (groups[:, None] != groups[cells.byte().argmax(0)])).any(0)

    absent = job.known & ~job.present
    examples = job.present.sum(0) * absent.any(0)
    lost = examples * ~(in_several(job.present) & in_several(absent))
    spans = job.vocabulary.spans
    return torch.cat([(2 * lost[span].sum() <= examples[span].sum()).expand_as(lost[span]) for span in spans])
