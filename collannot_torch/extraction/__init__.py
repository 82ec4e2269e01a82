"""From many files to their features: decoded in worker processes, analysed in batches, cached and stored."""

from collannot_torch.extraction.extracted import Extracted, Section, song_of
from collannot_torch.extraction.feature_file import FeatureFile, write_features
from collannot_torch.extraction.pipeline import extract
from collannot_torch.extraction.storage import SongStore

__all__ = ["Extracted", "FeatureFile", "Section", "SongStore", "extract", "song_of", "write_features"]
