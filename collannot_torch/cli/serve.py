"""`collannot serve`"""

import webbrowser
from threading import Thread
from typing import Annotated

import typer

from collannot_torch.cli.console import say
from collannot_torch.cli.options import IndexedModelOption, IndexOption
from collannot_torch.io.imports import require


def serve(
    open: Annotated[bool, typer.Option("--open", help="Show the app in a browser.")] = False,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="The port, if not 8437. 0 is any free one.")
    ] = None,
    model: IndexedModelOption = None,
    index: IndexOption = None,
) -> None:
    """Listen to the library, correct it and teach it, in a browser on this computer."""
    require("serve", "the app", "starlette", "uvicorn")
    from collannot_torch.library.web.server import Server

    server = Server(index, model, port)
    print(server.address, flush=True)
    say("Open that address in a browser, and keep it to yourself. Ctrl-C stops the server.")
    if open:
        # A browser that runs in the terminal, or is named by BROWSER, is waited for.
        Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    server.run()
