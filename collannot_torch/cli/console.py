"""Messages and progress bars on standard error, both the commands' own and those that the library logs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, ProgressColumn, Task, TaskID, TimeRemainingColumn
from rich.progress import Progress as Bars
from rich.text import Text

from collannot_torch.io.progress import Progress
from collannot_torch.io.text import printable

messages = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str, style: str | None = None) -> None:
    messages.print(printable(message), style=style, soft_wrap=True)


@contextmanager
def showing_logs() -> Iterator[None]:
    """Print what the library logs. Progress is drawn on a terminal, and nowhere else."""
    logger, handler = logging.getLogger("collannot_torch"), _Handler()
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
        handler.close()


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(f"{task.speed:.1f}/s" if task.speed else "", style="progress.data.speed")


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), _Rate(), TimeRemainingColumn())
        self._bars = Bars(*columns, console=messages, transient=True, redirect_stdout=False)
        self._tasks: dict[Progress, TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.INFO:
            say(record.getMessage())
        elif hasattr(record, "progress") and messages.is_terminal:
            self._draw(record.progress)

    def close(self) -> None:
        if self._tasks:
            self._bars.stop()
        super().close()

    def _draw(self, progress: Progress) -> None:
        if progress not in self._tasks:
            self._bars.start()
            self._tasks[progress] = self._bars.add_task(progress.description, total=progress.total)
        self._bars.update(self._tasks[progress], completed=progress.done, description=progress.description)
        if progress.finished:
            self._bars.remove_task(self._tasks.pop(progress))
            if not self._tasks:
                self._bars.stop()
