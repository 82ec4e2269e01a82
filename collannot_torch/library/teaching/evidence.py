"""Keeps a model's stored results in step with what the owner has said of each song."""

import json
from collections.abc import Sequence
from itertools import product
from typing import Any

from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.index import Index, Model
from collannot_torch.library.model_file import ModelFile
from collannot_torch.library.search.query import READY_MADE
from collannot_torch.library.teaching.answers import Answer, evidence, tagged_answer
from collannot_torch.library.teaching.corrections import Corrections

_IN_FILES = ("genre", "mood")
_KEPT_PLAIN = {prefix + field for prefix in ("", READY_MADE) for field in _IN_FILES}


class Evidence:
    """The owner's answers as they are when this is made, and the results that were inferred from them.

    A stored result is inferred from those answers, except that an answered genre or mood keeps the model's plain
    opinion. So it still says what overwriting would put in place of a file's tag.
    """

    def __init__(self, index: Index, corrections: Corrections) -> None:
        self._index, self._corrections = index, corrections.by_field()

    def corrections(self, song: int) -> dict[str, Answer]:
        """Return a song's corrections. They find it by its audio, so also in an index that has only now met it."""
        statement = "SELECT identity FROM songs WHERE id = ?"
        own = self._corrections and self._index.database.value(statement, song)
        return {field: Answer(songs[own], "correction") for field, songs in self._corrections.items() if own in songs}

    def known(self, songs: Sequence[int], vocabulary: Vocabulary) -> dict[int, dict[str, list[str]]]:
        """Return the categories that each song's answers settle. Of copies whose tags differ, the oldest counts."""
        statement = """SELECT song, genre, mood FROM files WHERE song IN (SELECT value FROM json_each(?))
            AND NOT missing AND coalesce(genre, mood) IS NOT NULL ORDER BY id DESC"""
        tags = {song: (genre, mood) for song, genre, mood in self._index.database.rows(statement, json.dumps(songs))}
        known, settled = {}, {}
        for song in songs:
            corrections = self.corrections(song)
            if (case := (tags.get(song), *corrections.items())) not in settled:
                fields = zip(_IN_FILES, tags.get(song, ()), strict=False)
                answers = {field: answer for field, tag in fields if (answer := tagged_answer(field, tag, vocabulary))}
                settled[case] = evidence(answers | corrections, vocabulary)
            known[song] = settled[case]
        return known

    def apply(self, model: Model, model_file: ModelFile, songs: Sequence[int], *, add: bool = False) -> None:
        """Infer again the results of those songs whose evidence has changed. Only that loads the model.

        With `add`, songs that have a summary and no result get one.
        """
        if not model_file.summaries_suffice:
            return
        index, known = self._index, self.known(songs, model.vocabulary)
        statement = """SELECT song, known FROM results LEFT JOIN evidence USING (model, song)
            WHERE model = ? AND song IN (SELECT value FROM json_each(?))"""
        used = {
            song: json.loads(own or "{}")
            for song, own in index.database.execute(statement, model.id, json.dumps(songs))
        }
        stale = [song for song in known if known[song] != used.get(song) and (add or song in used)]
        summaries = dict(zip(stale, index.summaries(model_file.settings, stale), strict=True))
        if not (stale := [song for song in stale if summaries[song]]):
            return

        def annotated(some: list[int], informed: bool) -> dict[int, Any]:
            given = [known[song] for song in some] if informed else None
            said = model_file.annotate([summaries[song] or {} for song in some], given) if some else []
            return dict(zip(some, said, strict=True))

        results = annotated(stale, informed=True)
        tagged = [song for song in stale if known[song].keys() & _KEPT_PLAIN]
        plain: dict[int, Any] = index.annotations(model, [song for song in tagged if used.get(song) == {}])
        for song, own in (plain | annotated([song for song in tagged if song not in plain], informed=False)).items():
            for part, category in product(("labels", "scores"), known[song].keys() & _KEPT_PLAIN):
                results[song][part][category] = own[part][category]
        with index.database.transaction():
            index.database.executemany("DELETE FROM results WHERE model = ? AND song = ?", product([model.id], stale))
            index.add_results(model, {song: own | {"duration": index.duration(song)} for song, own in results.items()})
            rows = ((model.id, song, json.dumps(known[song])) for song in stale if known[song])
            index.database.executemany("INSERT INTO evidence VALUES (?, ?, ?)", rows)
