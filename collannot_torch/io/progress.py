"""The progress of long work as log records, which a command draws as bars and a server reports."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Self

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_RECORDS = 0.1


class Progress:
    """One piece of work. Its records have the level DEBUG, and carry it as their attribute `progress`."""

    def __init__(self, description: str, total: int | None = None) -> None:
        self.description, self.total = description, total
        self.done = 0
        self.finished = False

    def __enter__(self) -> Self:
        self._log()
        return self

    def __exit__(self, *exception: object) -> None:
        self.finished = True
        self._log()

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if time.monotonic() >= self._due:
            self._log()

    def _log(self) -> None:
        self._due = time.monotonic() + SECONDS_BETWEEN_RECORDS
        logger.debug("%s: %d of %s", self.description, self.done, self.total or "?", extra={"progress": self})


def track[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """The items, each counted as done when the next is asked for."""
    with Progress(description, len(items) if total is None and isinstance(items, Sized) else total) as progress:
        for item in items:
            yield item
            progress.advance()
