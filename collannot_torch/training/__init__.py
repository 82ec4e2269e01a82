"""From labelled songs to a `Tagger`: in one call, or with the same modules in a Lightning `Trainer` of your own."""

from collannot_torch.training.data import Corpus, load_songs
from collannot_torch.training.datamodule import Batch, SongDataModule
from collannot_torch.training.duan import ExpectationMaximisation
from collannot_torch.training.gradient import GradientTraining
from collannot_torch.training.pipeline import extend, fit, prepare, train
from collannot_torch.training.run import join_launch
from collannot_torch.training.trained import Trained

__all__ = [
    "Batch",
    "Corpus",
    "ExpectationMaximisation",
    "GradientTraining",
    "SongDataModule",
    "Trained",
    "extend",
    "fit",
    "join_launch",
    "load_songs",
    "prepare",
    "train",
]
