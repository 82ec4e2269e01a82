"""A model that is known by its header, and loaded only when there is something to compute."""

import logging
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from collannot_torch.audio.files import Stretch, stamp_of
from collannot_torch.errors import CollannotError
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.versions import check_versions
from collannot_torch.labels.annotation import Annotation
from collannot_torch.library.index import Index, Model

if TYPE_CHECKING:
    from collannot_torch.extraction import Extracted
    from collannot_torch.models.inputs import Given
    from collannot_torch.tagger import Tagger

logger = logging.getLogger(__name__)


class ModelFile:
    def __init__(self, name_or_file: str | Path, trust_remote_code: bool = False) -> None:
        from collannot_torch.models.header import locate_model, read_header

        self.path = locate_model(name_or_file).resolve()
        self.modified_ns = _modified_ns(self.path)
        self.header = read_header(self.path)
        self.identity, self.vocabulary = self.header.identity, self.header.vocabulary
        self.summaries_suffice = self.header.summaries_suffice
        self._trust_remote_code = trust_remote_code

    @cached_property
    def settings(self) -> FeatureSettings:
        """The features that the model reads, which are refused unless this release computes them as it knew them."""
        if self.header.settings is None:
            raise CollannotError("this model was trained on given features, so it tags .npz files of those, not audio")
        check_versions(self.header.feature_versions, self.header.settings, f"the model {self.path}")
        return self.header.settings.trusting(self._trust_remote_code)

    @cached_property
    def tagger(self) -> "Tagger":
        from collannot_torch.tagger import Tagger

        tagger = Tagger.load(self.path, trust_remote_code=self._trust_remote_code)
        if tagger.header.identity != self.identity:
            raise CollannotError(f"{self.path} was replaced while it was in use")
        return tagger

    def listen(
        self, stretches: Iterable[Stretch], settings: FeatureSettings, cluster: str | None = None, beats: bool = False
    ) -> "Generator[Extracted, None, None]":
        """The streams go through the feature cache only if the index cannot keep what the model needs of them."""
        from collannot_torch.extraction import extract

        return extract(
            stretches,
            settings,
            device=self.tagger.device,
            cluster=cluster,
            cache=not self.summaries_suffice,
            beats=beats,
        )

    def annotate(self, songs: Sequence[dict[str, Any]], given: "Sequence[Given] | None" = None) -> list[Annotation]:
        """From summaries or whole songs. It keeps to one core, since the others are analysing."""
        import torch

        from collannot_torch.extraction.devices import single_core_threads

        songs = [
            {
                name: steps if torch.is_tensor(steps) else torch.from_numpy(steps.astype("f4"))
                for name, steps in song.items()
            }
            for song in songs
        ]
        with single_core_threads(1, self.tagger.device) as thread:
            return thread.submit(self.tagger.annotate, songs, given).result()

    def with_fingerprint(self) -> FeatureSettings:
        """What to extract for the index: `duplicates` needs a set that no model reads."""
        return replace(self.settings, sets=tuple(dict.fromkeys((*self.settings.sets, "fingerprint"))))


def most_used_model(index: Index) -> Model:
    """The model that has tagged the most files, unless a later one has taken its file. The index must have results."""
    models = index.models()
    current = list({model.path: model for model in models}.values())
    model = max(sorted(current, key=models.index, reverse=True), key=index.file_count) if current[1:] else current[0]
    if current[1:]:
        has_namesake = sum(other.path.name == model.path.name for other in current) > 1
        logger.info(f"Using the tags of {model.path if has_namesake else model.path.name}, which has tagged the most.")
    earlier = [index.file_count(other) for other in models if other.path == model.path and other != model]
    if earlier and (more := max(earlier) - index.file_count(model)) > 0:
        logger.warning(
            f"An earlier {model.path.name} tagged {more:,} more songs, left out until they are tagged again."
        )
    if is_superseded(model):
        logger.warning(f"Using the tags of an earlier {model.path.name}. Tag the library again to use the present one.")
    return model


def is_superseded(model: Model) -> bool:
    """Whether the file that a model was loaded from now holds something else."""
    if _modified_ns(model.path) in (None, model.modified_ns):
        return False
    try:
        return ModelFile(model.path).identity != model.identity
    except CollannotError:
        return True


def _modified_ns(path: Path) -> int | None:
    return stamp.modified_ns if (stamp := stamp_of(path)) else None
