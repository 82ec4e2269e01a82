"""Start from a finished model: train it further on labels that it has, or extend it by labels that it lacks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from collannot_torch.features.streams import Stacked
from collannot_torch.labels import LabelTable
from collannot_torch.labels.spelling import spelling_key
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.models.extension import Extension, answers
from collannot_torch.models.inputs import sketch
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Corpus


def in_vocabulary(table: LabelTable, vocabulary: Vocabulary) -> LabelTable | None:
    """The table on a model's label axis, with the model's other labels unknown, or None if the model lacks a label."""
    places = [vocabulary.find(*label) for label in table.vocabulary.labels]
    names = [spelling_key(name) for name in vocabulary.value_names]
    wanted = [spelling_key(name) for name in table.vocabulary.value_names]
    if None in places or len(set(places)) < len(places) or not set(wanted) <= set(names):
        return None
    columns = np.array(places, dtype=int)
    soft, known = np.zeros((len(table), len(vocabulary)), np.float32), np.zeros((len(table), len(vocabulary)), bool)
    soft[:, columns], known[:, columns] = table.targets, table.known
    values = np.full((len(table), len(names)), np.nan, np.float32)
    values[:, [names.index(name) for name in wanted]] = table.values
    if any(
        ((column < own.low) | (column > own.high)).any()
        for column, own in zip(values.T, vocabulary.values, strict=True)
    ):
        return None  # The same name on another scale is another value.
    fixed = replace(vocabulary, inferred=False)
    return replace(table, vocabulary=fixed, present=known & (soft >= 0.5), known=known, soft=soft, values=values)


@torch.no_grad()
def with_answers(base: Tagger, corpus: Corpus) -> Corpus:
    """Each song as the means of the streams that `base` reads, beside what `base` says of it."""
    columns: dict[str, torch.Tensor] = {}
    done = 0
    for streams in corpus.batches(base.header.layout, base.device):
        for name, steps in (streams | answers(base.model(streams), base.decision.mean_field, base.vocabulary)).items():
            if name not in columns:
                columns[name] = torch.empty(len(corpus.table), steps.values.shape[2])
            columns[name][done : done + len(steps.values)] = steps.mean()
        done += len(steps.values)
    return replace(corpus, songs=Stacked(columns), origin=())


def joined(base: Tagger, added: Tagger, corpus: Corpus, rename: Mapping[str, str]) -> Tagger:
    """One tagger of `base` and of a model that was trained on `with_answers` of it."""
    new, offset = added.vocabulary, len(base.vocabulary)
    old = _making_way(base.vocabulary, new, rename)
    rules = {name: getattr(old, name) + getattr(new, name) for name in ("implies", "excludes", "synonyms")}
    vocabulary = replace(old, categories=old.categories + new.categories, values=old.values + new.values, **rules)
    songs = corpus if corpus.table.splits is None else corpus.subset(corpus.table.splits == "train")
    sketches = torch.cat([base.sketches.cpu(), sketch(songs.songs, base.header.layout)]).unique(dim=0)
    header = replace(
        base.header,
        config=replace(added.header.config, features=base.header.config.features, streams=()),
        vocabulary=replace(vocabulary, inferred=old.inferred or new.inferred),
        conflicts=base.header.conflicts + tuple((a + offset, b + offset) for a, b in added.header.conflicts),
        sizes=added.header.sizes | {"sketches": len(sketches)},
        base=replace(base.header, vocabulary=old),
        identity="",
    )
    model = Extension(header, base.model)
    model.added.load_state_dict(added.model.state_dict())
    tagger = Tagger(header, model)
    ours, theirs = base.decision.state_dict(), added.decision.state_dict()
    tagger.decision.load_state_dict({name: torch.cat([ours[name].cpu(), theirs[name].cpu()]) for name in ours})
    tagger.sketches = sketches
    return tagger.to(base.device).eval()


def _making_way(old: Vocabulary, new: Vocabulary, rename: Mapping[str, str]) -> Vocabulary:
    """`old` with other names for the categories and values whose names `new` has too."""
    taken = {spelling_key(name) for name in (*(own.name for own in new.categories), *new.value_names)}
    names = {name: name for name in (*(own.name for own in old.categories), *old.value_names)}
    for name in names:
        if spelling_key(name) in taken:
            names[name] = rename.get(name, f"base_{name}")
            while spelling_key(names[name]) in taken | {spelling_key(other) for other in names}:
                names[name] = f"base_{names[name]}"
    moved = {f"{category}.{label}": f"{names[category]}.{label}" for category, label in old.labels}
    return replace(
        old,
        categories=tuple(replace(category, name=names[category.name]) for category in old.categories),
        values=tuple(replace(value, name=names[value.name]) for value in old.values),
        implies=tuple((moved[first], moved[second]) for first, second in old.implies),
        excludes=tuple((moved[first], moved[second]) for first, second in old.excludes),
        synonyms=tuple((word, moved[name]) for word, name in old.synonyms),
        prerequisite=old.prerequisite and moved[old.prerequisite],
    )
