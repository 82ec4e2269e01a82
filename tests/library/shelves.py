"""Libraries whose songs are put straight into the index, with empty files to stand for them."""

from pathlib import Path

import numpy as np

from collannot_torch import Library
from tests.library.material import put_song

MODEL = Path(__file__).parents[1] / "golden/format-2/audio.safetensors"
"""A real model of genre and mood, with couplings, that tags stored summaries."""

WORDS = (("Zork", "zork"), ("Blip-Core", "blipcore"), ("Wub", "Wub"))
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


def shelve_clusters(folder):
    """Sixty songs in three clusters of sound. The first 48 are tagged by their cluster, but song 0 wrongly."""
    random = np.random.default_rng(0)
    with Library(model=MODEL) as library:
        [real] = library.listen(MODEL.with_name("song.flac"))
        [heard] = library.index.summaries(library.model_file.with_fingerprint(), [real.entries[0].song])
        library.index.database.execute("DELETE FROM files")

        def near(summary, spread):
            moved = {
                n: v * random.normal(1, spread, v.shape).astype("f4") for n, v in summary.items() if "texture" in n
            }
            return summary | moved

        centres = [near(heard, 0.03) for _ in WORDS]
        songs = [{"path": f"music/{n:02}.mp3", "summary": near(centres[n % 3], 0.02)} for n in range(60)]
        for number, song in enumerate(songs[:48]):
            song["tags"] = {"artist": f"Band {number // 6}{number % 3}", "genre": WORDS[number % 3][number > 40]}
        songs[0]["tags"]["genre"], songs[1]["tags"]["genre"] = "Wub", "Blip-Core;Rarity"
        shelve(library, folder, songs)


def names(songs):
    """The stems of listed songs' files."""
    return [song["path"].rpartition("/")[2].rpartition(".")[0] for song in songs]
