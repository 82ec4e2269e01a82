"""Libraries whose songs are put straight into the index, with empty files to stand for them."""

from pathlib import Path

import numpy as np

from tests.library.material import put_song

MODEL = Path(__file__).parents[1] / "golden/format-2/audio.safetensors"
"""A real model of genre and mood, with couplings, that tags stored summaries."""

TAGS = ("title", "artist", "album", "year")


def shelve(library, folder, songs, vocabulary=None):
    """Index songs, each an annotation with a relative `path`, the file's `tags`, and perhaps a `summary`.

    Labels that a song has no score for get 0.1, and those above one half are chosen.
    """
    index, model_file = library.index, library.model_file
    vocabulary = vocabulary or model_file.vocabulary
    model = index.add_model(model_file.identity, model_file.path, vocabulary, model_file.modified_ns)
    with index.database.transaction():
        for song in songs:
            path = folder / song["path"].lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            given = song.get("scores", {})
            scores = {c.name: dict.fromkeys(c.labels, 0.1) | given.get(c.name, {}) for c in vocabulary.categories}
            labels = {name: [label for label in own if own[label] > 0.5] for name, own in scores.items()}
            annotation = {"duration": 180.0} | song | {"scores": scores, "labels": labels}
            tags = {name: song[name] for name in TAGS if name in song} | song.get("tags", {})
            number = put_song(index, model, path, annotation, tags)
            if "summary" in song:
                streams = {name: np.atleast_2d(values) for name, values in song["summary"].items()}
                index.add_summary(number, model_file.with_fingerprint(), streams, annotation["duration"], False)


def names(songs):
    """The stems of listed songs' files."""
    return [song["path"].rpartition("/")[2].rpartition(".")[0] for song in songs]
