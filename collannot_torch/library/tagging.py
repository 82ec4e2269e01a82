"""One run over files and folders, which analyses only what the index does not know."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from collannot_torch.errors import CollannotError
from collannot_torch.io.progress import track
from collannot_torch.labels.annotation import Annotation
from collannot_torch.library.container import read_credits
from collannot_torch.library.files import Stamp, digest
from collannot_torch.library.index import Index
from collannot_torch.library.model_file import ModelFile
from collannot_torch.library.scan import Found, Scan

Tally = Counter[str]
"""How many files were `tagged`, `unchanged`, `moved`, `failed` or `gone`."""


def counted(fresh: Iterable[Annotation], tally: Tally, total: int | None = None) -> Iterator[Annotation]:
    for annotation in track(fresh, "Tagging", total):
        tally["failed" if "error" in annotation else "tagged"] += 1
        yield annotation


class IndexedRun:
    """Annotations in input order. Each is stored before it is handed on, so a killed run loses none."""

    def __init__(
        self, index: Index, model_file: ModelFile, inputs: Sequence[str], cluster: str | None, tally: Tally
    ) -> None:
        scan = Scan(index, inputs)
        tally["gone"] += scan.gone
        self._index, self._tally, self._files = index, tally, scan.files
        self._model = index.add_model(model_file.identity, model_file.path, model_file.vocabulary)
        for found in scan.files:
            if found.song and not index.has_current_result(self._model, found.song):
                found.song = None
        new = [found.path for found in scan.files if found.song is None]
        self._fresh = counted(model_file.tagger.stream(new, cluster=cluster), tally, len(new)) if new else iter(())

    def __iter__(self) -> Iterator[Annotation]:
        for found in self._files:
            if found.song:
                self._tally["moved" if found.moved else "unchanged"] += 1
                yield self._index.annotation(self._model, found.song, found.path)
            else:
                yield self._keep(found, self._next_fresh(found))
        # Running off the end closes the progress bar and the workers.
        yield from self._fresh

    def _next_fresh(self, found: Found) -> Annotation:
        """A folder that the scan could not list may open later. Its songs must not pass for the files after it."""
        annotation = next(self._fresh, None)
        if annotation is None or annotation["path"] != found.path:
            raise CollannotError(f"{found.path} changed during the run; run the command again to carry on")
        return annotation

    def _keep(self, found: Found, annotation: Annotation) -> Annotation:
        if not found.stamp:
            return annotation
        if "error" in annotation or not (content := _digest_if_unchanged(found.stamp)):
            if not self._index.song_at(found.stamp):  # Searches would list it as the song that it used to hold.
                self._index.forget_file(found.stamp.path)
            return annotation
        song = self._index.add_result(self._model, found.stamp, content, read_credits(found.stamp.path), annotation)
        return self._index.annotation(self._model, song, found.path)


def _digest_if_unchanged(stamp: Stamp) -> bytes | None:
    """None for a file that changed while it was analysed, such as a download: its result must not be kept."""
    with suppress(OSError):
        content = digest(stamp.path)
        if stamp.is_current():
            return content
    return None
