"""Features, a model and a decision in one module: from waveforms or files to words."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, groupby, islice
from pathlib import Path
from typing import Literal, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from collannot_torch.audio.files import Source, find_audio, is_features
from collannot_torch.errors import AudioError, CollannotError
from collannot_torch.extraction import Extracted, FeatureFile, extract, song_of
from collannot_torch.extraction.devices import choose_device
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.facts import KEYS, minor_probability, song_beats, song_facts, tempo_probabilities
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import Song, Streams, collate, in_batches
from collannot_torch.features.versions import check_versions
from collannot_torch.inference import Evidence
from collannot_torch.inference.decision import Decision, Output, Prediction, Reason, reasons
from collannot_torch.labels.annotation import Annotation
from collannot_torch.models.checkpoint import build_model, read_checkpoint, write_checkpoint
from collannot_torch.models.export import write_program
from collannot_torch.models.header import Header, locate_model
from collannot_torch.models.inputs import SKETCH_DIMS, Given, among, batches, evidence_of, select_streams, sketch
from collannot_torch.models.vetoes import Vetoes

Input = str | Path | np.ndarray | Tensor
"""An audio file, a folder, an .npz of features, or the mono samples of a song at the tagger's `sample_rate`."""

FILES_AT_ONCE = 32


class Facts(NamedTuple):
    """What is measured and not learnt: for each song its BPM, or 0, and its place in `KEYS`, or -1."""

    bpm: Tensor
    key: Tensor
    shares: dict[str, Tensor]
    """The probabilities of the words that follow from the `bpm` and from the `key`, where the features give them."""


class Tagger(nn.Module):
    """Get one from `Tagger.load` or from training. Built from a header alone, it is whole and untrained.

    `model` may be any module from `Streams` to an `Output`, in place of the one that the header's config names.
    `encoder` is a module of the user's own for a model that listens through one.
    """

    sketches: Tensor
    """A few numbers for each training song, by which `was_trained_on` knows it."""

    def __init__(self, header: Header, model: nn.Module | None = None, encoder: nn.Module | None = None) -> None:
        super().__init__()
        config = header.config
        self.header, self.vocabulary, self.settings = header, header.vocabulary, header.settings
        self.model = build_model(header, encoder) if model is None else model
        self.vetoes = Vetoes(header.vetoes)
        # Sordo's scores are the affinities of his Eq. 1 as they stand.
        self.decision = Decision(
            header.vocabulary, header.conflicts, by_map=config.decision == "map", mean_field=config.model != "knn"
        )
        self.register_buffer("sketches", torch.zeros(header.sizes.get("sketches", 0), SKETCH_DIMS))

    @classmethod
    def load(
        cls,
        name_or_file: str | Path = "default",
        device: str | torch.device | None = None,
        *,
        model: nn.Module | None = None,
        encoder: nn.Module | None = None,
        trust_remote_code: bool = False,
    ) -> "Tagger":
        """A ready-made model (`default`, `fast`) or a model file, on the GPU if there is one.

        A `model` or `encoder` of the user's own gets its weights from the file. A backbone's own Python code runs only
        with `trust_remote_code`.
        """
        header, state = read_checkpoint(path := locate_model(name_or_file))
        config = replace(header.config, features=header.config.features.trusting(trust_remote_code))
        with torch.random.fork_rng(devices=[]):
            tagger = cls(replace(header, config=config), model, encoder)
        try:
            tagger.load_state_dict(state)
        except RuntimeError as error:
            raise CollannotError(f"{path} does not fit the model: {str(error).splitlines()[1].strip()}") from error
        chosen = choose_device(device)
        needs_cpu = chosen.type == "mps" and any(tensor.dtype == torch.double for tensor in state.values())
        return tagger.to("cpu" if needs_cpu else chosen).eval()

    def save(self, path: str | Path) -> None:
        write_checkpoint(Path(path), self.header, self.state_dict())

    def export(self, path: str | Path, *, input: Literal["features", "audio"] = "features") -> None:
        """Save a .pt2 or .onnx program that runs without this package: `score`, or from audio all that `tag` does."""
        write_program(Path(path), self.header, self, self._extractor if input == "audio" else None)

    @property
    def device(self) -> torch.device:
        return self.sketches.device

    @property
    def sample_rate(self) -> int:
        return self._audio_settings().sample_rate

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """The probabilities `(batch, labels)` that `tag` gives for mono `waveforms` `(batch, samples)`."""
        if waveforms.ndim != 2:
            raise CollannotError(f"waveforms must be (batch, samples), not {tuple(waveforms.shape)}")
        ends = [waveforms.shape[1]] * len(waveforms) if lengths is None else lengths.tolist()
        streams = collate([self.listen(row[:end]) for row, end in zip(waveforms, ends, strict=True)], self.device)
        return self.decide(streams).scores

    def listen(self, waveform: np.ndarray | Tensor) -> Song:
        """The streams of one song's samples, which are trimmed and cut into sections just as a file's are."""
        samples = waveform if isinstance(waveform, Tensor) else torch.tensor(np.ascontiguousarray(waveform))
        if samples.ndim != 1 or not samples.is_floating_point() or not samples.isfinite().all():
            shape = f"{samples.dtype} of shape {tuple(samples.shape)}"
            raise CollannotError(
                f"a waveform is mono, (samples,), and holds finite floats from -1 to 1; this is {shape}"
            )
        return song_of(self._extractor.to(self.device), samples.to(self.device, torch.float32), self._audio_settings())

    def score(self, streams: Streams) -> Tensor:
        """The probabilities `(batch, labels)` that the model gives for the streams of `header.layout`."""
        return self.decision.probabilities(self._output(streams).potentials)

    def decide(self, streams: Streams, evidence: Evidence | None = None, facts: Facts | None = None) -> Prediction:
        """The whole way from a batch's streams to scores, labels and values, in tensors that can be traced."""
        scores, chosen, values = self.decision(self._output(streams), evidence)
        if self.decision.rules.has_facts:
            scores, chosen = self.decision.rules.follow(scores, chosen, *(facts or self.facts(streams)))
        return Prediction(scores, chosen, values)

    def facts(self, streams: Streams, given: Sequence[Given] = ()) -> Facts:
        """The BPM and key of a batch. Those that are `given` replace the measured ones, and are certain."""
        bpm, key = song_facts(streams)
        bounds = {category.follows: category.bounds for category in self.vocabulary.categories}
        shares = {}
        if "bpm" in bounds and "tempo" in streams:
            shares["bpm"] = tempo_probabilities(streams, bounds["bpm"])
        if "key" in bounds and "tonality" in streams:
            shares["key"] = torch.stack([1 - (minor := minor_probability(streams)), minor], 1)
        for row, known in enumerate(given):
            for name in {"bpm", "key"} & known.keys() - {category.name for category in self.vocabulary.categories}:
                if name == "key" and known[name] and known[name] not in KEYS:
                    raise CollannotError(f"{known[name]!r} is no key; write one such as {KEYS[-3]!r}")
                if name == "bpm":
                    bpm[row] = known[name] or 0
                    word = sum((known[name] or 0) >= bound for bound in bounds.get("bpm", ()))
                else:
                    key[row] = KEYS.index(known[name]) if known[name] else -1
                    word = str(known[name]).endswith("minor")
                if name in shares:
                    shares[name][row] = torch.arange(shares[name].shape[1]) == word
        return Facts(bpm, key, shares)

    def predict(self, songs: Sequence[Song], given: Sequence[Given] | None = None) -> Prediction:
        """Scores, labels and values on the CPU, from features. `given` holds what is known of each song."""
        nothing = torch.empty(0, len(self.vocabulary))
        parts = [Prediction(nothing, nothing.bool(), torch.empty(0, len(self.vocabulary.values)))]
        parts += (prediction for prediction, _ in self._predictions(songs, given))
        return Prediction(*map(torch.cat, zip(*parts, strict=True)))

    def annotate(self, songs: Sequence[Song], given: Sequence[Given] | None = None) -> list[Annotation]:
        """`predict` in words, with each song's BPM and key. A song may be its stored summary if that suffices."""
        vocabulary, annotations = self.vocabulary, []
        for prediction, facts in self._predictions(songs, given):
            columns = (*prediction, self.decision.rules.applies(prediction.chosen), facts.bpm, facts.key)
            for scores, chosen, values, applies, bpm, key in zip(*(part.tolist() for part in columns), strict=True):
                about = Annotation(labels={}, scores={})
                for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True):
                    by_label = about["scores"][category.name] = dict(zip(category.labels, scores[span], strict=True))
                    labels = compress(category.labels, chosen[span])
                    about["labels"][category.name] = sorted(labels, key=by_label.__getitem__, reverse=True)
                if applies and values:
                    about["values"] = dict(zip(vocabulary.value_names, values, strict=True))
                if applies and bpm > 0:
                    about["bpm"] = bpm
                if applies and key >= 0:
                    about["key"] = KEYS[key]
                annotations.append(about)
        return annotations

    def tag(
        self,
        inputs: Input | Iterable[Input],
        *,
        given: Mapping[str, Given] | None = None,
        beats: bool = False,
        cluster: str | None = None,
    ) -> list[Annotation]:
        """Describe audio files, folders, .npz files of features, or arrays of samples. What fails gets an `error`.

        `given` holds what is known, by path or id: `{"song.mp3": {"genre": ["Jazz"]}}`. The id of an array is its
        place among the inputs, such as `"0"`.
        """
        return list(self.stream(inputs, given=given, beats=beats, cluster=cluster))

    def stream(
        self,
        inputs: Input | Iterable[Input],
        *,
        given: Mapping[str, Given] | None = None,
        beats: bool = False,
        cluster: str | None = None,
    ) -> Iterator[Annotation]:
        """`tag`, one song at a time and in the order of the inputs."""
        by_id = {os.fspath(song): known for song, known in (given or {}).items()}
        by_path = {os.path.realpath(song): known for song, known in by_id.items()}
        inputs = [inputs] if isinstance(inputs, str | os.PathLike | np.ndarray | Tensor) else inputs
        for batch in in_batches(
            self._subjects(inputs, cluster, whole=beats), lambda subject: subject[1], FILES_AT_ONCE
        ):
            heard = [(about, song) for about, song in batch if song]
            known = [
                by_id.get(about["id"], {}) if "id" in about else by_path.get(os.path.realpath(about["path"]), {})
                for about, _ in heard
            ]
            for (about, song), said in zip(heard, self.annotate([song for _, song in heard], known), strict=True):
                about |= said
                if beats and "bpm" in about and "beat_times" in song:
                    about["beats"] = song_beats(song, about["bpm"])
            yield from (about for about, _ in batch)

    def timeline(self, path: Source, seconds: float = 30.0) -> list[Annotation]:
        """Describe each stretch of about `seconds` of one file. Silent ones are left out."""
        file = self._extract_one(path, replace(self._audio_settings(), section_seconds=seconds, listen_seconds=None))
        said = self.annotate([section.song for section in file.sections])
        return [
            Annotation(path=file.path, start=start, end=end) | about
            for (start, end, _), about in zip(file.sections, said, strict=True)
        ]

    @torch.no_grad()
    def explain(self, song: Source | Song, given: Given | None = None) -> list[Reason]:
        """For one audio file or one song's features: what spoke for and against each label."""
        features = song if isinstance(song, dict) else self._extract_one(song, self._audio_settings()).song
        (streams,) = batches([features], self.header.layout, self.device)
        prediction = self.decide(streams, evidence_of([given or {}], self.vocabulary, self.device))
        potentials = self._output(streams).potentials
        return reasons(self.vocabulary.names, potentials, prediction, self.decision.base_rates)

    def was_trained_on(self, songs: Sequence[Song]) -> Tensor:
        """Whether each song was among the training songs, under whatever name. A file of format 1 does not know."""
        return among(sketch(songs, self.header.layout), self.sketches.cpu())

    def check_features(self, file: FeatureFile) -> None:
        """Refuse a file of our own features that were computed otherwise than those that the model was trained on."""
        self.header.check_features(file.settings, file.versions, str(file.path))

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        """No submodule: it holds nothing that was trained here, and a backbone's weights stay out of model files."""
        return FeatureExtractor(self._audio_settings()).eval().requires_grad_(False)

    def _output(self, streams: Streams) -> Output:
        return self.vetoes(self.model(select_streams(streams, self.header.layout)), streams)

    def _audio_settings(self) -> FeatureSettings:
        if self.settings is None:
            raise CollannotError("this model was trained on given features, so it tags .npz files of those, not audio")
        check_versions(self.header.feature_versions, self.settings, "the model")
        return self.settings

    def _extract_one(self, path: Source, settings: FeatureSettings) -> Extracted:
        (file,) = extract([path], settings, device=self.device, cache=False, beats=False)
        if file.error is not None:
            raise AudioError(f"{file.path}: {file.error}")
        return file

    @torch.no_grad()
    def _predictions(self, songs: Sequence[Song], given: Sequence[Given] | None) -> Iterator[tuple[Prediction, Facts]]:
        if given is not None and len(given) != len(songs):
            raise CollannotError(f"there are {len(songs)} songs, but what is given is of {len(given)}")
        remaining = iter(given or ())
        for streams in batches(songs, self.header.layout, self.device):
            known = list(islice(remaining, len(next(iter(streams.values())).lengths)))
            facts = self.facts(streams, known)
            prediction = self.decide(streams, evidence_of(known, self.vocabulary, self.device), facts)
            yield Prediction(*(part.cpu() for part in prediction)), facts

    @torch.no_grad()
    def _subjects(self, inputs: Iterable[Input], cluster: str | None, whole: bool) -> Iterator[tuple[Annotation, Song]]:
        """What is known of each song before its labels, and its features, which are empty if it failed."""

        def kind(source: Input) -> str:
            return "array" if isinstance(source, np.ndarray | Tensor) else "npz" if is_features(source) else "audio"

        for own, run in groupby(enumerate(inputs), lambda pair: kind(pair[1])):
            sources = dict(run)
            if own == "audio":
                paths = find_audio(cast(Iterable[str | Path], sources.values()))
                settings = self._audio_settings()
                settings = replace(settings, listen_seconds=None) if whole else settings
                for file in extract(paths, settings, device=self.device, cluster=cluster, cache=False, beats=whole):
                    if file.error is None:
                        yield Annotation(path=file.path, duration=file.duration), file.song
                    else:
                        yield Annotation(path=file.path, error=file.error), {}
                continue
            for place, source in sources.items():
                if isinstance(source, np.ndarray | Tensor):
                    try:
                        song = self.listen(source)
                        yield Annotation(id=str(place), duration=len(source) / self.sample_rate), song
                    except AudioError as error:
                        yield Annotation(id=str(place), error=str(error)), {}
                else:
                    self.check_features(features := FeatureFile(source))
                    yield from ((Annotation(id=name), song) for name, song in features.items())
