"""From files to mono waveforms at `SAMPLE_RATE`. Importable without torch."""

from collannot_torch.audio.files import find_audio
from collannot_torch.audio.recording import Excerpt, Recording, read_waveform

__all__ = ["Excerpt", "Recording", "find_audio", "read_waveform"]
