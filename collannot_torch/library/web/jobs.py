"""Long work that goes on in the background while the page asks how it is going."""

import logging
from collections.abc import Callable
from threading import Thread, current_thread
from typing import Any

from collannot_torch.errors import CollannotError
from collannot_torch.io.progress import Progress

logger = logging.getLogger(__name__)


class Job(Thread):
    """One piece of work. A kill may end it at any moment, since the library commits in whole steps."""

    def __init__(self, name: str, description: str, work: Callable[[], object], stoppable: bool) -> None:
        super().__init__(name=name, daemon=True)
        self.description, self.stoppable, self._work = description, stoppable, work
        self.stopping = False
        self.progress: Progress | None = None
        self.outcome: dict[str, object] = {}
        """Has `result` or `error` once the work has ended."""

    def run(self) -> None:
        try:
            self.outcome = {"result": self._work()}
        except (CollannotError, OSError) as error:
            self.outcome = {"error": str(error)}
        except BaseException as error:
            self.outcome = {"error": f"{self.description} failed: {error!r}"}
            raise

    def state(self) -> dict[str, Any]:
        state = {"name": self.name, "running": not self.outcome, "stoppable": self.stoppable}
        if (progress := self.progress) and not progress.finished:
            return state | {"description": progress.description, "done": progress.done, "total": progress.total}
        return state | {"description": self.description}


class Jobs(logging.Handler):
    """The latest job of each name. As a handler of the library's log, it hands each job the progress that it logs."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: dict[str, Job] = {}

    def start(self, job: Job) -> None:
        if (earlier := self.latest.get(job.name)) and not earlier.outcome:
            raise CollannotError(f"{earlier.description} is still going on; try again when it has ended.")
        self.latest[job.name] = job
        job.start()

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(job := current_thread(), Job) and hasattr(record, "progress"):
            job.progress = record.progress

    def finish(self) -> None:
        """Stop the jobs that can be stopped, and wait for all of them."""
        for job in self.latest.values():
            job.stopping = True
            if job.is_alive():
                logger.info(f"Waiting for this to end: {job.description}.")
            job.join()


def is_stopping() -> bool:
    """Whether the job that calls this has been asked to stop."""
    return isinstance(job := current_thread(), Job) and job.stopping
