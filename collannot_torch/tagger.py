"""Features, a model and a decision in one module: from waveforms or files to words."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import torch
from torch import Tensor, nn

from collannot_torch.audio.files import Inputs, find_audio, is_features, listed
from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.extraction import Extracted, FeatureFile, extract
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.facts import key_name, song_bpm
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Song, Streams, best_device, collate, in_batches
from collannot_torch.labels.annotation import Annotation
from collannot_torch.models.checkpoint import fingerprint, read_checkpoint, write_checkpoint
from collannot_torch.models.decision import Decision, Prediction
from collannot_torch.models.explanation import Reason, reasons
from collannot_torch.models.export import write_program
from collannot_torch.models.header import Header, locate_model, read_header
from collannot_torch.models.inputs import Given, conform, evidence_of, select_streams
from collannot_torch.models.methods import empty_model

Subject = tuple[Annotation, Song]
"""What is known of a song before its labels, and its features: none if its file failed."""

FILES_AT_ONCE = 32


class Tagger(nn.Module):
    """Get one from `Tagger.load` or from training."""

    def __init__(self, header: Header, model: nn.Module | None = None) -> None:
        super().__init__()
        self.header = header
        self.vocabulary = header.vocabulary
        self.settings = header.settings
        self.model = empty_model(header) if model is None else model
        self.decision = Decision(header)

    @classmethod
    def load(cls, name_or_file: str | Path = "default", device: str | torch.device | None = None) -> "Tagger":
        """A ready-made model (`default`, `fast`) or a model file, on the GPU if there is one."""
        path = locate_model(name_or_file)
        tagger = cls(read_header(path))
        read_checkpoint(path, tagger.header, tagger)
        return tagger.to(device or best_device()).eval()

    def save(self, path: str | Path) -> None:
        write_checkpoint(Path(path), self.header, self)

    def export(self, path: str | Path) -> None:
        """Save `score` as a `torch.export` program, which runs without this package."""
        write_program(Path(path), self.header, self.model, self.decision)

    @property
    def identity(self) -> str:
        return self.header.identity or fingerprint(self.header.to_json(), self.state_dict())

    @property
    def device(self) -> torch.device:
        return self.decision.base_rates.device

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Probabilities `(batch, labels)` for mono 16 kHz `waveforms` `(batch, samples)`, each taken as one section."""
        return self.score(select_streams(self._features.to(self.device)(waveforms, lengths), self.header.layout))

    def score(self, streams: Streams) -> Tensor:
        """Probabilities `(batch, labels)` from the streams of `header.layout`, in its order."""
        return self.decision.probabilities(self.model(streams).belief)

    @torch.no_grad()
    def predict(self, songs: Sequence[Song], given: Sequence[Given] | None = None) -> Prediction:
        """Scores and decisions on the CPU, from features."""
        nothing = torch.empty(0, len(self.vocabulary))
        predictions = [Prediction(nothing, nothing.bool())]
        for batch in in_batches(zip(songs, given or [{}] * len(songs), strict=True), lambda pair: pair[0]):
            evidence = evidence_of([known for _, known in batch], self.vocabulary, self.device)
            predictions.append(self.decision(self.model(self._collate([song for song, _ in batch])), evidence))
        return Prediction(*(torch.cat([part.cpu() for part in column]) for column in zip(*predictions, strict=True)))

    def tag(
        self,
        inputs: Inputs,
        *,
        given: Mapping[str, Given] | None = None,
        beats: bool = False,
        cluster: str | None = None,
    ) -> list[Annotation]:
        """Describe audio files, folders of them, or .npz files of features. A file that fails gets an `error`.

        `given` holds what is known, by path or id: `{"song.mp3": {"genre": ["Jazz"]}}`.
        """
        return list(self.stream(inputs, given=given, beats=beats, cluster=cluster))

    def stream(
        self,
        inputs: Inputs,
        *,
        given: Mapping[str, Given] | None = None,
        beats: bool = False,
        cluster: str | None = None,
    ) -> Iterator[Annotation]:
        """`tag`, one song at a time and in the order of the inputs."""
        by_id = {os.fspath(song): known for song, known in (given or {}).items()}
        by_path = {os.path.realpath(song): known for song, known in by_id.items()}
        for are_features, run in groupby(listed(inputs), is_features):
            if are_features:
                subjects = (
                    (Annotation(id=name), song) for path in run for name, song in FeatureFile(Path(path)).items()
                )
                for batch in in_batches(subjects, lambda subject: subject[1]):
                    yield from self._annotate(batch, [by_id.get(about["id"], {}) for about, _ in batch])
            else:
                files = extract(find_audio(run), self._audio_settings(), device=self.device, cluster=cluster)
                for batch in in_batches((_subject(file, beats) for file in files), lambda s: s[1], FILES_AT_ONCE):
                    known = [by_path.get(os.path.realpath(about["path"]), {}) for about, _ in batch]
                    yield from self._annotate(batch, known)

    def timeline(self, path: str | Path, seconds: float = 30.0) -> list[Annotation]:
        """Describe each stretch of about `seconds` of one file. Silent ones are left out."""
        file = self._extract_one(path, replace(self._audio_settings(), section_seconds=seconds))
        subjects = [
            (Annotation(path=file.path, start=section.start, end=section.end) | _facts(section.song), section.song)
            for section in file.sections
        ]
        return self._annotate(subjects, [{}] * len(subjects))

    @torch.no_grad()
    def explain(self, song: str | Path | Song, given: Given | None = None) -> list[Reason]:
        """For one audio file or one song's features: what spoke for and against each label."""
        features = song if isinstance(song, dict) else self._extract_one(song, self._audio_settings()).song
        opinion = self.model(self._collate([features]))
        prediction = self.decision(opinion, evidence_of([given or {}], self.vocabulary, self.device))
        return reasons(self.vocabulary, opinion.belief, prediction, self.decision.base_rates)

    @cached_property
    def _features(self) -> FeatureExtractor:
        """No submodule: it holds nothing that was trained, and the backbone's weights stay out of model files."""
        return FeatureExtractor(self._audio_settings()).eval()

    def _audio_settings(self) -> FeatureSettings:
        if self.settings is None:
            raise CollannotError("this model was trained on given features, so it tags .npz files of those, not audio")
        return self.settings

    def _extract_one(self, path: str | Path, settings: FeatureSettings) -> Extracted:
        (file,) = extract([os.fspath(path)], settings, device=self.device)
        if file.error is not None:
            raise AudioError(f"{path}: {file.error}")
        return file

    def _collate(self, songs: Sequence[Song]) -> Streams:
        return collate([conform(song, self.header.layout) for song in songs], self.device)

    def _annotate(self, subjects: Sequence[Subject], given: Sequence[Given]) -> list[Annotation]:
        rows = [row for row, (_, song) in enumerate(subjects) if song]
        prediction = self.predict([subjects[row][1] for row in rows], [given[row] for row in rows])
        for row, scores, chosen in zip(rows, prediction.scores.tolist(), prediction.chosen.tolist(), strict=True):
            about = subjects[row][0]
            about["labels"], about["scores"] = {}, {}
            for category, span in zip(self.vocabulary.categories, self.vocabulary.spans, strict=True):
                by_label = dict(zip(category.labels, scores[span], strict=True))
                labels = [label for label, yes in zip(category.labels, chosen[span], strict=True) if yes]
                about["labels"][category.name] = sorted(labels, key=by_label.__getitem__, reverse=True)
                about["scores"][category.name] = by_label
        return [about for about, _ in subjects]


def _subject(file: Extracted, beats: bool) -> Subject:
    if file.error is not None:
        return Annotation(path=file.path, error=file.error), {}
    song = file.song
    about = Annotation(path=file.path, duration=file.duration) | _facts(song)
    if beats and "beat_times" in song:
        about["beats"] = song["beat_times"][:, 0].tolist()
    return about, song


def _facts(song: Song) -> Annotation:
    facts = Annotation()
    if "bpm" in song:
        facts["bpm"] = song_bpm(song["bpm"])
    if "key_scores" in song and song["key_scores"].any():
        facts["key"] = key_name(song["key_scores"])
    return facts
