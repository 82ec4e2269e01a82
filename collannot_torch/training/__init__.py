"""From labelled songs to a `Tagger`."""

from collannot_torch.training.data import Corpus, load_songs
from collannot_torch.training.launch import join_launch
from collannot_torch.training.pipeline import train

__all__ = ["Corpus", "join_launch", "load_songs", "train"]
