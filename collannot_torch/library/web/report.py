"""The library as one HTML file that needs no network and no server. `page/report/embedded.js` reads what it holds."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from collannot_torch.audio.files import find_audio
from collannot_torch.errors import CollannotError
from collannot_torch.io.text import printable
from collannot_torch.labels.spelling import spelling_key
from collannot_torch.library.collection import Collection
from collannot_torch.library.search.query import fold
from collannot_torch.library.search.ranking import in_order
from collannot_torch.library.web.catalogue import SCORE_STEPS, catalogue, heard_places, numbered, packed
from collannot_torch.library.web.document import report_page

ORDERS = ("title", "artist", "album", "year", "bpm", "key", "duration")


def write_report(songs: Collection, vectors: np.ndarray, path: Path, folders: Sequence[str] = ()) -> int:
    """Write the songs that are on the disk now, or those of them in `folders`, and return how many they are.

    `vectors` has a row for each song, as `similar` compares them. The page links to the songs, and holds no audio.
    """
    rows = _rows(songs, folders)
    title = ", ".join(Path(folder).resolve().name for folder in folders) or "Music library"
    contents = {"catalogue": catalogue(songs, rows), "title": title, "home": _folder_url(path.resolve().parent)}
    contents |= _places(songs, rows) | _searched(songs, rows)
    contents["orders"] = {order: packed(np.searchsorted(rows, in_order(rows, songs, order)), "<u4") for order in ORDERS}
    contents["vectors"] = packed(np.rint(vectors[rows] * (2**15 - 1)), "<i2")
    path.write_text(report_page(contents), encoding="utf-8")
    return len(rows)


def _rows(songs: Collection, folders: Sequence[str]) -> np.ndarray:
    if missing := next((folder for folder in folders if not Path(folder).exists()), None):
        raise CollannotError(f"{missing}: no such folder")
    if not folders:
        return np.array([row for row in range(len(songs)) if songs.is_on_disk(row)], int)
    inside = set(map(os.path.realpath, find_audio(folders)))
    return np.array([row for row, path in enumerate(songs.paths) if path in inside], int)


def _places(songs: Collection, rows: np.ndarray) -> dict[str, Any]:
    """Return where each song is: its folder's number and its name as a link, and the seconds of a track."""
    split = [os.path.split(songs.paths[row]) for row in rows]
    folders, numbers = numbered(folder for folder, _ in split)
    levels = zip(*(folder.split(os.sep) for folder in folders), strict=False)  # noqa: PTH206
    tracks = {at: songs.match(row) for at, row in enumerate(rows.tolist()) if songs.column("track")[row]}
    return {
        "folders": [[_folder_url(Path(folder)), printable(folder.rstrip(os.sep)) + os.sep] for folder in folders],
        "files": [[number, quote(os.fsencode(file))] for number, (_, file) in zip(numbers, split, strict=True)],
        "sharedDepth": len(list(takewhile(lambda names: len(set(names)) == 1, levels))),
        "tracks": {at: [track["start"], track["end"]] for at, track in tracks.items()},
    }


def _searched(songs: Collection, rows: np.ndarray) -> dict[str, Any]:
    """Return all that a query can ask about, and the tables of the words that it can use."""
    vocabulary, listed = songs.vocabulary, rows.tolist()
    scores = np.empty((len(rows), len(songs.model.vocabulary)), "<u2")
    for column, place in enumerate(heard_places(songs)):
        # Only the owner's answers are certain, which rounding must not hide.
        probability = songs.label(place)[1][rows]
        scores[:, column] = np.rint(probability * SCORE_STEPS).clip(probability > 0, SCORE_STEPS - (probability < 1))
    sources = songs.answers.items()
    owners, own = numbered(
        tuple((field, answer.source) for field, (codes, answers) in sources if (answer := answers[codes[row]]))
        for row in listed
    )
    places = range(len(vocabulary))
    categories = zip(vocabulary.categories, vocabulary.spans, strict=True)
    tables: list[dict[str, Any]] = [
        songs.parser.wholes,
        songs.parser.parts,
        {spelling_key(fold(category.name)): list(places[span]) for category, span in categories},
        {spelling_key(fold(name)): name for name in vocabulary.value_names},
    ]
    texts = {name: songs.column(name) for name in ("title", "artist", "album", "album_artist")}
    return {
        "tables": [list(table.items()) for table in tables],
        "texts": {name: [column[row] or "" for row in listed] for name, column in texts.items()},
        "numbers": [[name, packed(songs.numbers(name)[rows], "<f8")] for name in ("year", *vocabulary.value_names)],
        "scores": packed(scores, "<u2"),
        "owners": owners,
        "own": own,
    }


def _folder_url(folder: Path) -> str:
    return f"{folder.as_uri().removesuffix('/')}/"
