"""Small audio files, and a model that costs nothing to run."""

import hashlib
from pathlib import Path

import av
import numpy as np

from collannot_torch.audio.files import find_audio
from collannot_torch.audio.recording import read_waveform
from collannot_torch.errors import AudioError
from collannot_torch.labels.vocabulary import Category, Vocabulary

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
    """Stands for both a `ModelFile` and its tagger. Its scores are random, seeded by its name and the audio."""

    vocabulary = VOCABULARY

    def __init__(self, name, analysed: list[str]):
        self.identity, self.path, self.tagger, self._analysed = Path(name).name, Path(name), self, analysed

    def stream(self, inputs, given=None, beats=False, cluster=None):
        for path in find_audio(inputs):
            self._analysed.append(Path(path).name)
            try:
                yield self._annotate(path, read_waveform(path)) | ({"beats": [0.1, 0.6]} if beats else {})
            except AudioError as error:
                yield {"path": path, "error": str(error)}

    def _annotate(self, path, waveform):
        random = np.random.default_rng(list(hashlib.sha256(self.identity.encode() + waveform.tobytes()).digest()))
        scores = {c.name: {label: random.random() for label in c.labels} for c in VOCABULARY.categories}
        labels = {category: [max(values, key=values.get)] for category, values in scores.items()}
        return {"path": path, "labels": labels, "scores": scores, "duration": 0.6, "bpm": 100 / 3, "key": "A minor"}


def use_fake_model(monkeypatch) -> list[str]:
    """Returns a list that grows by the name of each file that is analysed."""
    analysed: list[str] = []
    monkeypatch.setattr("collannot_torch.library.library.ModelFile", lambda name: FakeModel(name, analysed))
    return analysed
