"""The library in a browser: an app that `server.py` serves, and the same page as one read-only file."""

from collannot_torch.library.web.report import write_report

__all__ = ["write_report"]
