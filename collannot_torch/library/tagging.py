"""One run over files and folders, which listens only to the songs of which the index does not know enough."""

import os
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from typing import TYPE_CHECKING, Any, cast

from collannot_torch.audio.files import Stretch
from collannot_torch.features.facts import fold_beats, fold_bpm, song_beats
from collannot_torch.features.summary import summarise
from collannot_torch.io.progress import Progress, track
from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.index import Entry, Index
from collannot_torch.library.model_file import ModelFile
from collannot_torch.library.scan import CHANGED, Found, Scan
from collannot_torch.library.teaching.answers import answered
from collannot_torch.library.teaching.evidence import Evidence

if TYPE_CHECKING:
    from collannot_torch.extraction import Extracted
    from collannot_torch.models.inputs import Given

Tally = Counter[str]
"""How many songs were `tagged`, `unchanged`, `moved`, `failed` or `gone`."""

SONGS_AT_ONCE = 1024

SECONDS_PER_BATCH = 0.5
"""While files are being analysed, finished songs wait about this long for others to go through the model with."""


@dataclass(slots=True)
class _Song:
    """One song on its way through a run."""

    found: Found
    entry: Entry
    listens: bool = False
    is_new: bool = False
    """The model has not tagged it, or the run does not use stored results."""
    heard: "Extracted | None" = None
    features: dict[str, Any] | None = None
    """What the model reads: its summary, or else all of its streams."""
    unstored: Annotation | None = None
    """The result of a run that stores none."""
    error: str | None = None


class IndexedRun:
    """Annotations in input order. Each is stored before it is handed on, so a killed run loses none.

    With `given`, the labels that are known by resolved path, or with `beats`, results are neither read nor stored.
    With `summaries`, a song that has a result is still listened to if the index lacks its summary.
    With `evidence`, results are inferred from the owner's answers, and the owner's corrections replace the model's.
    """

    def __init__(
        self,
        index: Index,
        model_file: ModelFile,
        inputs: Sequence[str],
        tally: Tally,
        *,
        given: "Mapping[str, Given] | None" = None,
        beats: bool = False,
        cluster: str | None = None,
        summaries: bool = False,
        evidence: Evidence | None = None,
    ) -> None:
        self._index, self._model_file, self._tally = index, model_file, tally
        self._given, self._beats, self._cluster, self._summaries = given, beats, cluster, summaries
        self._evidence = evidence
        self._stores = given is None and not beats
        self._model = index.add_model(
            model_file.identity, model_file.path, model_file.vocabulary, model_file.modified_ns
        )
        self.scan = Scan(index, inputs)

    def __iter__(self) -> Generator[Annotation, None, None]:
        with closing(self._planned()) as planned, Progress("Tagging", len(self.scan.files)) as progress:
            songs, ahead = tee(planned)
            with closing(self._listen(song.found.stretch(song.entry) for song in ahead if song.listens)) as heard:
                for batch in self._batches(songs, heard):
                    yield from self._finish(batch)
                    progress.advance(sum(song.found.entries[:1] in ([], [song.entry]) for song in batch))
        self._tally["gone"] += self.scan.gone

    def _planned(self) -> Generator[_Song, None, None]:
        awaited: set[int] = set()  # A copy of one of these needs no listening of its own.
        with closing(iter(self.scan)) as files:
            for found in files:
                if found.error:
                    yield _Song(found, Entry(0), error=found.error)
                for entry in found.entries:
                    song = _Song(found, entry, is_new=not self._has_result(entry.song))
                    song.listens = entry.song not in awaited and self._needs_audio(song)
                    if song.listens and self._stores:
                        awaited.add(entry.song)
                    yield song

    def _has_result(self, song: int) -> bool:
        return self._stores and self._index.has_result(self._model, song)

    def _needs_audio(self, song: _Song) -> bool:
        if song.is_new and (self._beats or not self._model_file.summaries_suffice):
            return True
        if self._summaries:
            return not self._index.has_summary(self._model_file.with_fingerprint(), song.entry.song)
        if not song.is_new or song.entry.song in self._summarised:
            return False
        return not self._index.has_summary(self._model_file.settings, song.entry.song)

    @cached_property
    def _summarised(self) -> set[int]:
        """Of the songs that the scan knew at a glance. One query for all is far quicker than one for each."""
        songs = (entry.song for found in self.scan.files for entry in found.entries)
        return set(self._index.with_summaries(self._model_file.settings, songs))

    def _listen(self, stretches: Iterable[Stretch]) -> "Generator[Extracted, None, None]":
        """As a generator it loads the model, and torch, only if there is something to listen to."""
        settings = self._model_file.with_fingerprint()
        settings = replace(settings, listen_seconds=None) if self._beats else settings
        yield from self._model_file.listen(stretches, settings, self._cluster, self._beats)

    def _batches(self, songs: Iterable[_Song], heard: "Iterator[Extracted]") -> Iterator[list[_Song]]:
        batch: list[_Song] = []
        due = 0.0
        for song in songs:
            song.heard = next(heard) if song.listens else None
            batch.append(song)
            if len(batch) == SONGS_AT_ONCE or time.monotonic() > due:
                yield batch
                batch, due = [], time.monotonic() + SECONDS_PER_BATCH
        yield batch

    def _finish(self, batch: list[_Song]) -> Iterator[Annotation]:
        self._gather_features(batch)
        self._annotate([song for song in batch if song.is_new and song.features])
        ids = [song.entry.song for song in batch]
        if self._stores and self._evidence:
            # A `learn` that ends meanwhile drops the results of the model that it replaces.
            self._evidence.apply(self._model, self._model_file, ids, add=True)
        stored = self._index.annotations(self._model, ids) if self._stores else {}
        for song, number in zip(batch, ids, strict=True):
            if song.error:
                self._tally["failed"] += 1
                annotation = Annotation(error=song.error)
            else:
                self._tally["tagged" if song.is_new else "moved" if song.found.moved else "unchanged"] += 1
                annotation = song.unstored or stored.pop(number, None) or self._index.annotation(self._model, number)
                if self._evidence:
                    annotation = answered(annotation, self._evidence.corrections(number), self._model.vocabulary)
            song.heard = song.features = song.unstored = None
            yield placed(annotation, song.found.path, song.entry)

    def _gather_features(self, batch: list[_Song]) -> None:
        for song in batch:
            if song.heard:
                self._keep(song, song.heard)
        waiting = [song for song in batch if song.is_new and not song.heard]
        if waiting and self._model_file.summaries_suffice:
            summaries = self._index.summaries(self._model_file.settings, [song.entry.song for song in waiting])
            for song, summary in zip(waiting, summaries, strict=True):
                song.features = summary
        covered = {song.entry.song for song in batch if song.features}
        for song in waiting:
            if song.entry.song not in covered and not self._has_result(song.entry.song):
                [heard] = self._listen([song.found.stretch(song.entry)])  # The copy that it waited for has failed.
                self._keep(song, heard)

    def _keep(self, song: _Song, heard: "Extracted") -> None:
        """Store the summary of what was heard, unless it failed or the file now holds other audio."""
        song.error = heard.error or (None if self.scan.still_holds(song.found, song.entry) else CHANGED)
        if not song.error:
            summary, settings = summarise(heard.song), self._model_file.with_fingerprint()
            self._index.add_summary(song.entry.song, settings, summary, heard.duration, heard.partial)
            song.heard, song.features = heard, summary if self._model_file.summaries_suffice else heard.song

    def _annotate(self, songs: list[_Song]) -> None:
        if not songs:
            return
        given = [self._given.get(os.path.realpath(song.found.path), {}) for song in songs] if self._given else None
        annotations = self._model_file.annotate([song.features or {} for song in songs], given)
        for song, annotation in zip(songs, annotations, strict=True):
            annotation["duration"] = song.heard.duration if song.heard else self._index.duration(song.entry.song)
            if self._beats and song.heard:
                annotation["beats"] = song_beats(song.heard.song, annotation["bpm"]) if "bpm" in annotation else []
            song.unstored = None if self._stores else annotation
        if self._stores:
            self._index.add_results(
                self._model, dict(zip((song.entry.song for song in songs), annotations, strict=True))
            )


def placed(annotation: Annotation, path: str, entry: Entry) -> Annotation:
    """The annotation, headed by its file and, for a track of a cue sheet, its number and seconds."""
    if entry.start is None:
        return Annotation(path=path) | annotation
    end = entry.end or entry.start + annotation.get("duration", 0)
    return cast(Annotation, {"path": path, "track": entry.track, "start": entry.start, "end": end, **annotation})


def counted(fresh: Iterable[Annotation], tally: Tally) -> Iterator[Annotation]:
    for annotation in track(fresh, "Tagging"):
        tally["failed" if "error" in annotation else "tagged"] += 1
        yield annotation


def within_bpm_range(annotation: Annotation, bpm_range: tuple[float, float], vocabulary: Vocabulary) -> Annotation:
    """The annotation with its tempo doubled or halved into the range, and the beats and words that go with that."""
    if (folded := fold_bpm(bpm := annotation.get("bpm", 0), bpm_range)) == bpm or "bpm" in annotation.get("own", ()):
        return annotation
    result = annotation | {"bpm": folded}
    if "beats" in annotation:
        result["beats"] = fold_beats(annotation["beats"], bpm, bpm_range)
    for category in vocabulary.categories:
        if category.follows == "bpm":
            words, scores = vocabulary.following(folded, None)[category.name], annotation["scores"][category.name]
            sure = {label: sum(scores.values()) * (label in words) for label in scores}
            result["labels"] = result["labels"] | {category.name: words}
            result["scores"] = result["scores"] | {category.name: sure}
    return result
