"""A library as one HTML page that needs no network and no server."""

from collannot_torch.library.report.document import write_report

__all__ = ["write_report"]
