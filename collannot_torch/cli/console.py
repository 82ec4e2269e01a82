"""Messages and progress, on standard error."""

from rich.console import Console

messages = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str, style: str | None = None) -> None:
    messages.print(message, style=style, soft_wrap=True)
