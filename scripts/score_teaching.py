"""Score `learn`, `doubts`, the review queue, `similar` and `duplicates` on the research data.

All songs are listened to once, into an index in the work folder. Each trial then shows the library only its own songs,
and sets the tags that the index holds for them. `--base` names the models to start from, with `{fold}` for the fold
that a model was built without.
"""

import argparse
import csv
import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
from benchmarks.timing import bliss_python
from scipy.signal import correlate
from sklearn.metrics import roc_auc_score

from collannot_torch import Library
from collannot_torch.audio.recording import read_waveform
from collannot_torch.config import load_config
from collannot_torch.library.teaching.examples import gather, table_of
from collannot_torch.library.teaching.learning import summaries_of
from collannot_torch.training import Corpus, train

SETS = ("4q", "emotify", "gtzan", "ishkur", "mir1k", "soundtracks", "speech")
UNLEARNT_MOODS = {"amazement", "joyful_activation", "nostalgia", "power", "solemnity", "tension"}
NEIGHBOURS = 5
CODECS = {
    "mp3": ["-ar", "44100", "-b:a", "64k"],
    "low.mp3": ["-ar", "22050", "-b:a", "32k"],
    "m4a": ["-ar", "44100", "-b:a", "64k"],
    "ogg": ["-ar", "44100", "-q:a", "0"],
    "opus": ["-b:a", "32k"],
    "flac": ["-sample_fmt", "s16"],
}
BLISS = "import bliss_audio, json, sys; print(json.dumps([bliss_audio.Song(path).analysis for path in sys.argv[1:]]))"


@dataclass(frozen=True)
class Song:
    path: str
    artist: str
    fold: int
    words: frozenset[str]


def read_songs(table: Path, column: str, words: set[str] | None = None) -> list[Song]:
    """Return a table's songs by path. Its words are spelt backwards, so that no model knows them by name."""
    with table.open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["path"])
    songs = []
    for row in rows:
        own = frozenset(w[::-1].replace("/", " ") for w in row[column].split(";") if w and (not words or w in words))
        songs += [Song(str(table.parent / row["path"]), row["artist"], int(row["fold"]), own)] if own else []
    return songs


@contextmanager
def library_of(
    work: Path, model: str, paths: Iterable[str], tags: Iterable[Song] = (), field: str = "genre"
) -> Iterator[Library]:
    """Open a library that has only some songs, of which only `tags` have an artist and words."""
    with Library(work / "index.sqlite", model) as library:
        for left in work.glob("*-for-index.*"):
            left.unlink()
        library.index.database.execute("UPDATE files SET genre = NULL, mood = NULL")
        library.listen(paths := list(paths))
        database = library.index.database
        database.execute("UPDATE files SET missing = TRUE, genre = NULL, mood = NULL, artist = NULL, album = NULL")
        database.executemany("UPDATE files SET missing = FALSE WHERE path = ?", ([Path(path)] for path in paths))
        rows = ((song.artist, ";".join(song.words), Path(song.path)) for song in tags)
        database.executemany(f"UPDATE files SET artist = ?, {field} = ? WHERE path = ?", rows)
        database.execute("DELETE FROM spaces")
        try:
            yield library
        finally:
            database.execute("UPDATE files SET missing = FALSE")


def grade(said: list[dict], songs: list[Song], field: str) -> tuple[float, float]:
    """Return the share of songs whose first chosen word is right, and the mean AUC of the words."""
    right = np.mean([bool({*song.words} & {*own["labels"][field][:1]}) for own, song in zip(said, songs, strict=True)])
    words = sorted(set().union(*(song.words for song in songs)))
    truth = [[word in song.words for word in words] for song in songs]
    return right, roc_auc_score(truth, [[own["scores"][field].get(word, 0) for word in words] for own in said])


def learnt_grade(library: Library, tested: list[Song], field: str) -> tuple[float, float]:
    library.learn(fields=[field])
    return grade(library.tag([song.path for song in tested]), tested, field)


def trained_grade(library: Library, tested: list[Song], field: str) -> tuple[float, float]:
    """Grade what `train` makes of the same labelled songs, with the config `default`."""
    songs, base = library.collection, library.model_file
    [examples] = gather(songs, np.arange(len(songs)), [field])
    own = replace(examples, lent={}, words=tuple(sorted(set().union(*examples.own.values()))))
    table, rows = table_of(songs, [own])
    tagger = train(Corpus(table, summaries_of(songs, base, rows), base.settings), load_config("default"))
    rows = np.array([songs.rows_of_file(song.path)[0] for song in tested])
    return grade(tagger.annotate(summaries_of(songs, base, rows)), tested, field)


def show(name: str, grades: list) -> None:
    print(f"{name}: {' / '.join(f'{100 * mean:.1f}' for mean in np.atleast_1d(np.mean(grades, 0)))}", flush=True)


def compare_with_train(songs: list[Song], field: str, work: Path, base: str, seeds: int) -> None:
    """Each fold is tested in turn, after learning from all songs of the others or from five for each word."""
    paths, words = [song.path for song in songs], set().union(*(song.words for song in songs))
    grades = {"learn, all": [], "learn, five": [], "train, five": []}
    for fold in range(5):
        known, tested = ([song for song in songs if (song.fold == fold) == side] for side in (False, True))
        with library_of(work, base.format(fold=fold), paths, known, field) as library:
            grades["learn, all"].append(learnt_grade(library, tested, field))
        for seed in range(seeds):
            shuffled = np.random.default_rng([fold, seed]).permutation(np.array(known, object))
            five = {song for word in words for song in [song for song in shuffled if word in song.words][:5]}
            with library_of(work, base.format(fold=fold), paths, five, field) as library:
                grades["train, five"].append(trained_grade(library, tested, field))
                grades["learn, five"].append(learnt_grade(library, tested, field))
    for name, own in grades.items():
        show(f"{field}, {name}, right / AUC", own)


def score_genres(data: Path, work: Path, base: str, seeds: int) -> None:
    compare_with_train(read_songs(data / "ishkur/labels.csv", "genre"), "genre", work, base, seeds)


def score_moods(data: Path, work: Path, base: str, seeds: int) -> None:
    compare_with_train(read_songs(data / "emotify/labels.csv", "emotion", UNLEARNT_MOODS), "mood", work, base, seeds)


def score_doubts(data: Path, work: Path, base: str, seeds: int) -> None:
    """With a model for each fold, only that fold's songs count, since the model has learnt from the others."""
    songs, found = read_songs(data / "ishkur/labels.csv", "genre"), []
    words = sorted(set().union(*(song.words for song in songs)))
    for fold, seed in np.ndindex(5 if "{fold}" in base else 1, seeds):
        random, tagged = np.random.default_rng([fold, seed]), list(songs)
        counted = [at for at, song in enumerate(songs) if song.fold == fold or "{fold}" not in base]
        rest = sorted(set(range(len(songs))) - set(counted))
        wrong = [at for part in (counted, rest) for at in random.permutation(part)[: round(len(part) / 20)].tolist()]
        for at in wrong:
            other = random.choice([word for word in words if word not in songs[at].words])
            tagged[at] = Song(songs[at].path, songs[at].artist, songs[at].fold, frozenset([str(other)]))
        with library_of(work, base.format(fold=fold), [song.path for song in songs], tagged) as library:
            paths = {songs[at].path for at in counted}
            first = [doubt["path"] for doubt in library.doubts() if doubt["path"] in paths][: round(len(paths) / 10)]
        found += [songs[at].path in first for at in wrong if at in counted]
    show(f"of {len(found)} wrong tags, among the first tenth of the songs", found)


def score_review(data: Path, work: Path, base: str, seeds: int) -> None:
    """The owner answers 40 songs of the queue at a time, and then learns. The tested fold is never asked about."""
    songs, grades = (
        read_songs(data / "ishkur/labels.csv", "genre"),
        {"200 queued": [], "200 random": [], "300 random": []},
    )
    paths = [song.path for song in songs]
    for fold in range(5):
        known, tested = ([song for song in songs if (song.fold == fold) == side] for side in (False, True))
        for seed, count in ((seed, count) for seed in range(seeds) for count in (200, 300)):
            asked = np.random.default_rng([fold, seed]).permutation(np.array(known, object))[:count]
            with library_of(work, base.format(fold=fold), paths, asked) as library:
                grades[f"{count} random"].append(learnt_grade(library, tested, "genre"))
        with library_of(work, base.format(fold=fold), paths) as library:
            skip = [library.collection.ids[library.collection.rows_of_file(song.path)[0]] for song in tested]
            for _ in range(5):
                for question in library.review("genre", 40, skip=skip):
                    song = songs[paths.index(question["song"]["path"])]
                    library.correct(song.path, {"genre": list(song.words)})
                library.learn()
            grades["200 queued"].append(grade(library.tag([song.path for song in tested]), tested, "genre"))
    for name, own in grades.items():
        show(f"{name}, right / AUC", own)


def score_similar(data: Path, work: Path, base: str, seeds: int) -> None:
    """Songs are also compared by the distance between their scores, and by that between bliss's vectors."""
    print(
        f"Of {NEIGHBOURS} nearest songs, the share of those by the artist that could be there / of others' with a genre"
    )
    for name in ("emotify", "4q"):
        songs = read_songs(data / name / "labels.csv", "genre")
        paths = [song.path for song in songs]
        if not (heard := work / f"bliss-{name}.json").exists():
            bliss = bliss_python("0.1.11")
            heard.write_bytes(subprocess.run([bliss, "-c", BLISS, *paths], check=True, capture_output=True).stdout)
        with library_of(work, base.format(fold=0), paths) as library:
            assert library.collection.paths == paths
            spaces = {
                "similar": library.vectors,
                "scores": library.collection.scores,
                "bliss": json.loads(heard.read_text()),
            }
        same = np.array([[one.artist == other.artist for other in songs] for one in songs])
        akin = np.array([[bool(one.words & other.words) for other in songs] for one in songs])
        for method, vectors in spaces.items():
            vectors = np.array(vectors, float)
            distances = np.square(vectors).sum(1) - 2 * vectors @ vectors.T + np.diag(np.full(len(songs), np.inf))
            nearest, others = (np.argsort(d, 1)[:, :NEIGHBOURS] for d in (distances, np.where(same, np.inf, distances)))
            possible = np.minimum(same.sum(1) - 1, NEIGHBOURS)
            artists = np.take_along_axis(same, nearest, 1).sum(1)[possible > 0] / possible[possible > 0]
            show(f"{name}, {method}", [(artists.mean(), np.take_along_axis(akin, others, 1).mean())])


def score_duplicates(data: Path, work: Path, base: str, seeds: int) -> None:
    """Each copy has another codec, a gain from -12 to +3 dB, and up to a tenth or 3 s cut from each end."""
    originals = sorted(str(path) for name in SETS for path in (data / name / "audio").iterdir())
    random, sources = np.random.default_rng(2), {}
    with library_of(work, base.format(fold=0), originals) as library:
        durations = dict(zip(library.collection.paths, library.collection.numbers("duration"), strict=True))
    for number, source in enumerate(random.permutation(originals)[: 150 * seeds].tolist()):
        ending = list(CODECS)[number % len(CODECS)]
        start, end = random.uniform(0, min(3, durations[source] / 10), 2)
        options = [
            "-ss",
            start,
            "-to",
            durations[source] - end,
            "-af",
            f"volume={random.uniform(-12, 3)}dB",
            *CODECS[ending],
        ]
        if not (copy := work / f"copy {number}.{ending}").exists():
            subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", source, *map(str, options), copy], check=True)
        sources[str(copy)] = source
    with library_of(work, base.format(fold=0), [*originals, *sources]) as library:
        groups = [group["paths"] for group in library.duplicates()]
    missed = [copy for copy, source in sources.items() if not any(copy in own and source in own for own in groups)]
    print(f"Found {len(sources) - len(missed)} of {len(sources)} copies among {len(originals)} songs. Missed: {missed}")
    print("Other pairs, with the correlation of their waveforms, which is near 1 if the data holds a recording twice:")
    for group in groups:
        for pair in combinations(sorted({sources.get(path, path) for path in group}), 2):
            one, other = (read_waveform(path).astype(float) for path in pair)
            lag = int(np.abs(correlate(one, other)).argmax()) - len(other) + 1
            one, other = one[max(lag, 0) :], other[max(-lag, 0) :]
            likeness = abs(np.corrcoef(one[: len(other)], other[: len(one)])[0, 1])
            print(f" {likeness:.2f}", *(Path(path).relative_to(data) for path in pair))


def main() -> None:
    trials = {name.removeprefix("score_"): trial for name, trial in globals().items() if name.startswith("score_")}
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("COLLANNOT_DATA")
    parser.add_argument("trials", nargs="+", choices=trials)
    parser.add_argument("--data", type=Path, default=data, required=not data, help="the research data sets")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the index and the copies")
    parser.add_argument("--base", default="default", help="the model to start from, perhaps with {fold} in its name")
    parser.add_argument("--seeds", type=int, default=2, help="how often each random choice is made")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for name in options.trials:
        trials[name](options.data.resolve(), options.work.resolve(), options.base, options.seeds)


if __name__ == "__main__":
    main()
