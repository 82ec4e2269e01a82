"""Small audio files, and a model that costs nothing to run."""

import hashlib
import os
from pathlib import Path

import av
import numpy as np
import torch

from collannot_torch.audio.files import Stamp, Stretch, find_audio
from collannot_torch.audio.recording import read_waveform
from collannot_torch.errors import AudioError
from collannot_torch.extraction import Extracted, Section
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library.index import Entry
from collannot_torch.library.model_file import ModelFile

CODECS = {
    ".mp3": "libmp3lame",
    ".flac": "flac",
    ".ogg": "vorbis",
    ".opus": "libopus",
    ".m4a": "aac",
    ".wav": "pcm_s16le",
    ".aiff": "pcm_s16be",
    ".wma": "wmav2",
}
VOCABULARY = Vocabulary(
    (
        Category("genre", ("Jazz", "HipHop", "SoftRock"), 1, 1),
        Category("instrument", ("AcousticGuitar", "ElectricGuitar", "Piano"), 0, 3),
        Category("rhythm", ("Strong", "Weak"), 1, 1),
        Category("arousal", ("Strong", "Slow"), 1, 1),
    )
)


def make_song(path: Path, pitch=440.0, *, waveform=None, tags=None, options=None) -> Path:
    """A stereo file in the format of its ending: 0.6 s of a tone, or a waveform at 48 kHz."""
    if waveform is None:
        waveform = 0.3 * np.sin(2 * np.pi * pitch * np.arange(28_800) / 48_000)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=options or {}) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(CODECS[path.suffix], 48_000, {"strict": "experimental"}, bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(np.stack([waveform] * 2).astype(np.float32), "fltp", "stereo")
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def annotation_of(path, bpm=119.6, key="F# minor", **scores):
    """Every label that is named is chosen."""
    scores = scores or {"genre": {"Jazz": 0.9}, "mood": {"Calm": 0.8, "Süß": 0.7}, "instrument": {"Piano": 0.9}}
    labels = {category: list(chosen) for category, chosen in scores.items()}
    return {"path": str(path), "labels": labels, "scores": scores, "bpm": bpm, "key": key}


class FakeModel:
    """Stands for a `ModelFile`. Its features hash the audio, and with its name they seed its random scores."""

    vocabulary = VOCABULARY
    settings = FeatureSettings(("texture",), 30)
    summaries_suffice = True
    modified_ns = None
    with_fingerprint = ModelFile.with_fingerprint

    def __init__(self, name, analysed: list[str]):
        self.identity, self.path, self._analysed = Path(name).name, Path(name), analysed

    def listen(self, stretches, settings, cluster=None, beats=False):
        for stretch in stretches:
            self._analysed.append(Path(stretch.path).name)
            try:
                waveform = read_waveform(stretch)
            except AudioError as error:
                yield Extracted(stretch.path, error=str(error))
                continue
            levels = torch.tensor([list(hashlib.sha256(waveform.tobytes()).digest())]).float()
            song = {
                "texture_levels": levels,
                "bpm": torch.tensor([[100 / 3]]),
                "beat_times": torch.tensor([[0.125], [0.5]]),
            }
            duration = len(waveform) / 16_000
            yield Extracted(stretch.path, duration, [Section(0, duration, song | {"fingerprint": levels // 2})])

    def annotate(self, songs, given=None):
        return [self._annotate(song) for song in songs]

    def stream(self, inputs):
        """What tagging without an index would give."""
        for file in self.listen(map(Stretch, find_audio(inputs)), self.settings):
            said = {"error": file.error} if file.error else {"duration": file.duration} | self._annotate(file.song)
            yield {"path": file.path} | said

    def _annotate(self, song):
        random = np.random.default_rng([*self.identity.encode(), *map(int, song["texture_levels"][0])])
        scores = {c.name: {label: random.random(dtype="f4") for label in c.labels} for c in self.vocabulary.categories}
        labels = {category: [max(values, key=values.get)] for category, values in scores.items()}
        return {"bpm": 100 / 3, "key": "A minor", "labels": labels, "scores": scores}


def use_fake_model(monkeypatch) -> list[str]:
    """Returns a list that grows by the name of each file that is analysed."""
    analysed: list[str] = []
    monkeypatch.setattr("collannot_torch.library.library.ModelFile", lambda name, *_: FakeModel(name, analysed))
    return analysed


def put_song(index, model, path: Path, annotation, tags=None) -> int:
    """Index any file as a song of its own that the model has tagged, and return the song's id."""
    with index.database.transaction():
        song = index.song_with(hashlib.md5(os.fsencode(path)).digest())
        index.put_file(Stamp.of(path), 0, {Entry(song): tags or {}})
        index.add_results(model, {song: annotation})
    return song
