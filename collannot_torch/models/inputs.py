"""What a model is handed: the streams that it reads, and the labels that are known."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import torch

from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import FACTS
from collannot_torch.features.streams import Song
from collannot_torch.inference import Evidence
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.header import Layout

Stream = TypeVar("Stream")

Given = Mapping[str, Sequence[str]]
"""The categories that are known for one song, each with all of its labels."""


def select_streams(streams: Mapping[str, Stream], layout: Layout) -> dict[str, Stream]:
    """The layout's streams in its order. Where both sides have only one, its name does not matter."""
    offered = [name for name in streams if name not in FACTS]
    if len(offered) == len(layout) == 1 and layout.keys().isdisjoint(streams):
        return dict.fromkeys(layout, streams[offered[0]])
    if missing := [name for name in layout if name not in streams]:
        raise CollannotError(
            f"the model needs the streams {', '.join(missing)}; the features have {', '.join(streams)}"
        )
    return {name: streams[name] for name in layout}


def conform(song: Song, layout: Layout) -> Song:
    """A song's streams as the model reads them."""
    selected = select_streams(song, layout)
    for name, values in selected.items():
        if values.ndim != 2 or not len(values):
            raise CollannotError(f"the stream {name!r} has the shape {tuple(values.shape)}; it should be (steps, dims)")
        if not values.isfinite().all():
            raise CollannotError(f"the stream {name!r} holds NaN or infinite values")
        if values.shape[-1] != layout[name].dims:
            raise CollannotError(
                f"the features have {values.shape[-1]} values per step in {name!r}, "
                f"but the model was trained on {layout[name].dims}"
            )
    return selected


def evidence_of(given: Sequence[Given], vocabulary: Vocabulary, device: torch.device) -> Evidence | None:
    """Names may be in any spelling, as in a table."""
    if not any(given):
        return None
    present, known = torch.zeros(2, len(given), len(vocabulary), dtype=torch.bool)
    for row, categories in enumerate(given):
        for category, labels in categories.items():
            if (number := vocabulary.find_category(category)) is None:
                names = ", ".join(own.name for own in vocabulary.categories)
                raise CollannotError(f"the model has no category {category!r}; it has {names}")
            known[row, vocabulary.spans[number]] = True
            for label in [labels] if isinstance(labels, str) else labels:
                if (place := vocabulary.find(category, label)) is None:
                    raise CollannotError(f"the model has no label {label!r} in {category}")
                present[row, place] = True
    return Evidence(present.to(device), known.to(device))
