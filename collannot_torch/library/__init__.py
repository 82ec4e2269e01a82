"""A whole music collection: an index of what was tagged, searches, what its owner teaches, and tags in the files."""

from collannot_torch.library.library import Library
from collannot_torch.library.match import Match
from collannot_torch.library.search.playlist import Playlist, write_playlist

__all__ = ["Library", "Match", "Playlist", "write_playlist"]
