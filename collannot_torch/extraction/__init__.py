"""From many files to their features: decoded in worker processes, analysed in batches, cached and stored."""

from collannot_torch.extraction.dispatch import extract
from collannot_torch.extraction.extracted import Extracted, Section
from collannot_torch.extraction.feature_file import FeatureFile, write_features
from collannot_torch.extraction.song_store import SongStore

__all__ = ["Extracted", "FeatureFile", "Section", "SongStore", "extract", "write_features"]
