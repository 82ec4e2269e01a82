"""A library as one HTML page that needs no network and no server."""

from collannot_torch.library.report.document import write_report
from collannot_torch.library.report.selection import select_files, title_for

__all__ = ["select_files", "title_for", "write_report"]
