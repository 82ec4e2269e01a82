"""What a model is handed: the streams that it reads, and the labels that are known."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from collannot_torch.errors import CollannotError
from collannot_torch.features.facts import KEYS, LEVELS, PRESENT
from collannot_torch.features.settings import FACTS
from collannot_torch.features.streams import Song, Stacked, Steps, Streams, collate, in_batches
from collannot_torch.inference import Evidence
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.header import Layout

Given = Mapping[str, Any]
"""The categories that are known for one song, each with all of its labels; and perhaps its true `bpm` and `key`."""

FACT_DIMS = {
    "bpm": 1,
    "key_scores": len(KEYS),
    "tempo": LEVELS.stop,
    "tonality": PRESENT + 1 + len(KEYS),
    "singing_logit": 1,
}
"""A user's own stream may have one of these names, and is no fact unless it also has the width."""

SONGS_AT_ONCE = 512
SKETCH_DIMS = 6
SAME_SONG = 0.02
"""The distance below which two sketches are of one song, in standard deviations over the training songs."""


def select_streams[Stream](streams: Mapping[str, Stream], layout: Layout) -> dict[str, Stream]:
    """The layout's streams in its order. Where both have only one, and it is no backbone's layer, any name does."""
    if missing := [name for name in layout if name not in streams]:
        offered = [name for name in streams if name not in FACTS]
        if len(offered) == len(layout) == 1 and not all(name.startswith("backbone_") for name in (*offered, *layout)):
            return dict.fromkeys(layout, streams[offered[0]])
        raise CollannotError(
            f"the model needs the streams {', '.join(missing)}; the features have {', '.join(streams)}"
        )
    return {name: streams[name] for name in layout}


def batches(songs: Sequence[Song], layout: Layout, device: torch.device) -> Iterator[Streams]:
    """The songs in order, as batches of the layout's streams, which are checked, and those of BPM and key."""

    def wanted(song: Song) -> Song:
        facts = {name: song[name] for name in FACT_DIMS.keys() & song if song[name].shape[-1] == FACT_DIMS[name]}
        return facts | _check_shapes(select_streams(song, layout), layout)

    if isinstance(songs, Stacked):
        stacked = Stacked(wanted(songs.streams))
        runs = (stacked.batch(slice(row, row + SONGS_AT_ONCE)) for row in range(0, len(songs), SONGS_AT_ONCE))
    else:
        runs = (collate(run) for run in in_batches(map(wanted, songs), lambda song: song, SONGS_AT_ONCE))
    for streams in runs:
        for name, steps in streams.items():
            if not steps.values.sum().isfinite():
                raise CollannotError(f"the stream {name!r} holds NaN or infinite values")
        yield {name: Steps(values.to(device), lengths.to(device)) for name, (values, lengths) in streams.items()}


def _check_shapes(song: Song, layout: Layout) -> Song:
    for name, values in song.items():
        if len(shape := values.shape) != 2 or not shape[0]:
            raise CollannotError(f"the stream {name!r} has the shape {tuple(shape)}; it should be (steps, dims)")
        if shape[1] != layout[name].dims:
            raise CollannotError(
                f"the features have {shape[1]} values per step in {name!r}, "
                f"but the model was trained on {layout[name].dims}"
            )
    return song


def sketch(songs: Sequence[Song], layout: Layout) -> Tensor:
    """`SKETCH_DIMS` fixed sums of each song's mean features. They tell songs apart, and hold neither name nor sound."""
    sketches = [torch.empty(0, SKETCH_DIMS)]
    for streams in batches(songs, layout, torch.device("cpu")):
        means = torch.cat([streams[name].mean() for name in layout], 1).asinh()
        angles = torch.arange(1, 1 + means.shape[1] * SKETCH_DIMS).square() % 1009
        sketches.append(means @ angles.float().sin().view(-1, SKETCH_DIMS))
    return torch.cat(sketches)


def among(sketches: Tensor, others: Tensor) -> Tensor:
    """Whether each sketch is one of `others`, but for the rounding of another device or of a stored summary."""
    if len(others) < 2 or not len(sketches):
        return torch.zeros(len(sketches), dtype=torch.bool)
    spread = others.double().std(0).clamp(min=1e-9)
    nearest = [torch.cdist(part / spread, others / spread).amin(1) for part in sketches.split(256)]
    return torch.cat(nearest) < SAME_SONG


def evidence_of(given: Sequence[Given], vocabulary: Vocabulary, device: torch.device) -> Evidence | None:
    """Names may be in any spelling, as in a table."""
    if not any(given):
        return None
    present, known = np.zeros((2, len(given), len(vocabulary)), dtype=bool)
    find_category, find = cache(vocabulary.find_category), cache(vocabulary.find)
    for row, categories in enumerate(given):
        for category, labels in categories.items():
            if (number := find_category(category)) is None:
                if category in ("bpm", "key"):
                    continue
                names = ", ".join(own.name for own in vocabulary.categories)
                raise CollannotError(f"the model has no category {category!r}; it has {names}")
            known[row, vocabulary.spans[number]] = True
            for label in [labels] if isinstance(labels, str) else labels:
                if (place := find(category, label)) is None:
                    raise CollannotError(f"the model has no label {label!r} in {category}")
                present[row, place] = True
    return Evidence(torch.tensor(present, device=device), torch.tensor(known, device=device))
