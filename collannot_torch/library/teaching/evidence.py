"""Keeps a model's stored results in step with what the owner has said of each song."""

import json
from collections.abc import Sequence
from typing import Any

from collannot_torch.labels.annotation import Annotation
from collannot_torch.labels.vocabulary import Vocabulary
from collannot_torch.library.index import Index, Model
from collannot_torch.library.model_file import ModelFile
from collannot_torch.library.teaching.answers import Answer, evidence, tagged_answer
from collannot_torch.library.teaching.corrections import Corrections

SONGS_AT_ONCE = 1024


class Evidence:
    """The owner's answers as they are when this is made, and the results that were inferred from them.

    A stored result has, for each category, the model's opinion given the owner's answers for the other ones. So it
    still says what `--overwrite` would write in place of a file's tag.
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
                fields = zip(("genre", "mood"), tags.get(song, ()), strict=False)
                answers = {field: answer for field, tag in fields if (answer := tagged_answer(field, tag, vocabulary))}
                settled[case] = evidence(answers | corrections, vocabulary)
            known[song] = settled[case]
        return known

    def apply(self, model: Model, model_file: ModelFile, songs: Sequence[int]) -> None:
        """Infer the results of those songs again whose evidence has changed. Only that loads the model."""
        if not model_file.summaries_suffice:
            return
        statement = """SELECT song, known FROM results LEFT JOIN evidence USING (model, song)
            WHERE model = ? AND song IN (SELECT value FROM json_each(?))"""
        for start in range(0, len(songs), SONGS_AT_ONCE):
            used = dict(
                self._index.database.rows(statement, model.id, json.dumps(songs[start : start + SONGS_AT_ONCE]))
            )
            known = self.known(list(used), model.vocabulary)
            stale = [song for song in used if known[song] != json.loads(used[song] or "{}")]
            pairs = zip(stale, self._index.summaries(model_file.settings, stale), strict=True)
            if summaries := {song: summary for song, summary in pairs if summary}:
                plain = {song: self._index.annotation(model, song) for song in summaries}
                if redone := [song for song in summaries if used[song]]:
                    fresh = model_file.annotate([summaries[song] for song in redone])
                    for song, annotation in zip(redone, fresh, strict=True):
                        plain[song] = annotation | {"duration": plain[song]["duration"]}
                informed = model_file.annotate(list(summaries.values()), [known[song] for song in summaries])
                results = {
                    song: self._merged(plain[song], new, known[song]) for song, new in zip(plain, informed, strict=True)
                }
                self._keep(model, results, known)

    def _merged(self, plain: Annotation, informed: Annotation, known: dict[str, list[str]]) -> Annotation:
        merged: Any = informed | {"duration": plain["duration"]}
        for category in known.keys() & {"genre", "mood"}:
            merged["labels"][category], merged["scores"][category] = (
                plain["labels"][category],
                plain["scores"][category],
            )
        return merged

    def _keep(self, model: Model, results: dict[int, Annotation], known: dict[int, dict[str, list[str]]]) -> None:
        database = self._index.database
        with database.transaction():
            database.executemany("DELETE FROM results WHERE model = ? AND song = ?", ((model.id, s) for s in results))
            self._index.add_results(model, results)
            rows = ((model.id, song, json.dumps(known[song])) for song in results if known[song])
            database.executemany("INSERT INTO evidence VALUES (?, ?, ?)", rows)
