"""The web server behind the app: its routes, the threads that do its work, and its life."""

import asyncio
import errno
import json
import logging
import os
import re
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache, partial
from inspect import signature
from itertools import chain
from pathlib import Path
from typing import Any, Self

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from collannot_torch.errors import CollannotError
from collannot_torch.io.text import printable
from collannot_torch.library.library import Library
from collannot_torch.library.web import calls, media
from collannot_torch.library.web.document import served_page
from collannot_torch.library.web.guard import Guard
from collannot_torch.library.web.jobs import Job, Jobs

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8437
LARGEST_CALL = 1 << 24
"""Bytes. It takes the ids of a million songs."""

_CALLS = {function.__name__: function for function in chain(*calls.WORKERS.values(), calls.JOBS)}


class Server:
    """Serves one library to the browsers of this computer. It listens from its making, and answers while it runs."""

    def __init__(self, index: Path | None = None, model: str | None = None, port: int | None = None) -> None:
        """Without a `port` it takes the usual one, or any other if that is in use. Port 0 is any that is free."""
        self._open_library = partial(Library, index, model)
        self._jobs = Jobs()
        self._held = ExitStack()
        self._workers: dict[calls.Call, _Worker] = {}
        for functions in calls.WORKERS.values():
            self._workers |= dict.fromkeys(functions, self._held.enter_context(_Worker(self._open_library())))
        self._workers[calls.prepare].begin(calls.prepare).result()
        self._socket = self._held.enter_context(_listen(port))
        port, token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.address = f"http://{LOOPBACK}:{port}/?token={token}"
        page = served_page()
        routes = [
            Route("/", lambda _: HTMLResponse(page)),
            Route("/audio/{id:int}", self._audio),
            Route("/cover/{id:int}", self._cover),
            Route("/calls/{name}", self._call, methods=["POST"]),
            Route("/status", self._status),
            Route("/jobs/{name}", self._job, methods=["GET", "DELETE"]),
        ]
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys((CollannotError, OSError), _refuse))
        # Its log would hold the token, and a song that is being played would hold up its end.
        options: dict[str, Any] = {"log_config": None, "access_log": False, "timeout_graceful_shutdown": 1}
        config = uvicorn.Config(Guard(app, port, token), ws="none", lifespan="off", proxy_headers=False, **options)
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until Ctrl-C or `stop`, and then wait for the jobs that are under way."""
        progress, faults = map(logging.getLogger, ("collannot_torch.io.progress", "uvicorn.error"))
        progress.setLevel(logging.DEBUG)
        progress.addHandler(self._jobs)
        faults.addFilter(self._is_serving)
        with self._held:
            self._held.callback(progress.removeHandler, self._jobs)
            self._held.callback(faults.removeFilter, self._is_serving)
            with suppress(KeyboardInterrupt):
                self._uvicorn.run([self._socket])
            self._jobs.finish()

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    def _is_serving(self, _: logging.LogRecord) -> bool:
        """Stopping cuts off the song that is being played, which is no fault to report."""
        return not self._uvicorn.should_exit

    async def _ask(self, function: Callable[..., Any], **arguments: object) -> Any:
        return await asyncio.wrap_future(self._workers[function].begin(partial(function, **arguments)))

    async def _call(self, request: Request) -> Response:
        if not (function := _CALLS.get(request.path_params["name"])):
            raise HTTPException(404)
        arguments = await _arguments(function, request)
        if function in calls.JOBS:
            work = partial(self._in_own_library, partial(function, **arguments))
            self._jobs.start(Job(function.__name__, calls.JOBS[function], work, function in calls.STOPPABLE))
            return _json(None)
        return _json(await self._ask(function, **arguments))

    async def _status(self, _: Request) -> Response:
        jobs = [job.state() for job in self._jobs.latest.values()]
        return _json({"jobs": jobs, "revision": await self._ask(calls.revision)})

    async def _job(self, request: Request) -> Response:
        """Give the outcome of the latest job of a name, or ask it to stop."""
        if not (job := self._jobs.latest.get(request.path_params["name"])):
            raise HTTPException(404)
        job.stopping |= request.method == "DELETE"
        return _json(job.outcome)

    async def _audio(self, request: Request) -> Response:
        wave = media.Wave(*await self._ask(calls.locate, **request.path_params))
        headers = {"Accept-Ranges": "bytes"}
        first, end = 0, wave.size
        if asked := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", request.headers.get("range", "")):
            first, end = int(asked[1]), min(int(asked[2] or end) + 1, end)
            if first >= end:
                raise HTTPException(416, headers={"Content-Range": f"bytes */{wave.size}"})
            headers["Content-Range"] = f"bytes {first}-{end - 1}/{wave.size}"
        headers["Content-Length"] = str(end - first)
        pieces = wave.read(first, end)
        body = chain([await run_in_threadpool(next, pieces)], pieces)
        return StreamingResponse(body, 206 if asked else 200, headers, "audio/wav", BackgroundTask(pieces.close))

    async def _cover(self, request: Request) -> Response:
        stretch, _ = await self._ask(calls.locate, **request.path_params)
        picture = await run_in_threadpool(media.cover, stretch.path)
        return Response(picture, 200 if picture else 204, {"Cache-Control": "private, max-age=600"}, "image/jpeg")

    def _in_own_library(self, work: Callable[[Library], object]) -> object:
        with self._open_library() as library:
            return work(library)


class _Worker:
    """A library, and the one thread that uses it."""

    def __init__(self, library: Library) -> None:
        self._library, self._thread = library, ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._library:
            self._thread.shutdown(cancel_futures=True)

    def begin(self, work: Callable[[Library], Any]) -> Future[Any]:
        return self._thread.submit(work, self._library)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(0)
        raise CollannotError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error


async def _arguments(function: calls.Call, request: Request) -> dict[str, Any]:
    """Return the JSON object of a request, once it is found to fit the annotations of a call's parameters."""
    if not 0 <= int(request.headers.get("content-length", -1)) <= LARGEST_CALL:
        raise HTTPException(413, f"A call must state its length, which is at most {LARGEST_CALL:,} bytes.")
    try:
        return msgspec.structs.asdict(msgspec.json.decode(await request.body(), type=_form(function)))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CollannotError(f"{function.__name__}: {error}") from error


@cache
def _form(function: calls.Call) -> type[msgspec.Struct]:
    _, *parameters = signature(function).parameters.values()
    fields = [(p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default) for p in parameters]
    return msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)


def _json(answer: object) -> Response:
    """Unlike Starlette's own, this escapes the bytes of a file's name that are no text."""
    return Response(json.dumps(answer, separators=(",", ":")), media_type="application/json")


def _refuse(_: Request, error: Exception) -> Response:
    return PlainTextResponse(printable(str(error)), 404 if isinstance(error, calls.NoSuchSong) else 400)
