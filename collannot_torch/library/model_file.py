"""A model that is known by its header, and loaded only when there is audio to analyse."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from collannot_torch.audio.decoders import start_decoder
from collannot_torch.models.header import locate_model, read_header

if TYPE_CHECKING:
    from collannot_torch.tagger import Tagger


class ModelFile:
    def __init__(self, name_or_file: str | Path) -> None:
        self.path = locate_model(name_or_file).resolve()
        header = read_header(self.path)
        self.identity = header.identity
        self.vocabulary = header.vocabulary
        self._reads_audio = header.reads_audio

    @cached_property
    def tagger(self) -> "Tagger":
        if self._reads_audio:
            start_decoder()
        from collannot_torch.tagger import Tagger

        return Tagger.load(self.path)
