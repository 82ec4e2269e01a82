"""The `collannot` command. Each module here is one thin command, and imports torch only when it runs."""

import atexit
import gc
import os
import sys

import typer

from collannot_torch.cli.console import say, showing_logs
from collannot_torch.cli.evaluate import ListsAfterLabels, evaluate
from collannot_torch.cli.explain import explain
from collannot_torch.cli.export import export
from collannot_torch.cli.extract import extract
from collannot_torch.cli.report import report
from collannot_torch.cli.search import WordsCommand, search, similar
from collannot_torch.cli.serve import serve
from collannot_torch.cli.tag import tag
from collannot_torch.cli.teaching import correct, doubts, duplicates, learn
from collannot_torch.cli.timeline import timeline
from collannot_torch.cli.train import train
from collannot_torch.errors import CollannotError, UntrustedCodeError

app = typer.Typer(
    help="Describe music in words that are chosen together.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(tag)
app.command()(train)
app.command(cls=ListsAfterLabels)(evaluate)
app.command()(extract)
app.command(cls=WordsCommand)(search)
app.command()(similar)
app.command()(correct)
app.command()(learn)
app.command()(doubts)
app.command()(duplicates)
app.command()(timeline)
app.command()(serve)
app.command()(report)
app.command()(explain)
app.command()(export)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # It would list all of its objects as leaks.
        gc.freeze()


def main() -> None:
    # Threads that spin while they wait make two runs on the same cores many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Importing torch makes many lasting objects, which the collector would go through again and again, and at exit.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    try:
        with showing_logs():
            app()
    except (CollannotError, OSError) as error:
        advice = "; if you trust its authors, add --trust-remote-code" * isinstance(error, UntrustedCodeError)
        say(f"error: {error}{advice}", style="red")
        sys.exit(2)
