"""A whole music collection: an index of what was tagged, searches over it, and tags written into the files."""

from collannot_torch.library.library import Library
from collannot_torch.library.match import Match
from collannot_torch.library.playlist import write_playlist

__all__ = ["Library", "Match", "write_playlist"]
