"""Tags written into the audio files themselves, safely and reversibly."""

from collannot_torch.library.writing.fields import Change
from collannot_torch.library.writing.writer import Edit, Writer

__all__ = ["Change", "Edit", "Writer"]
