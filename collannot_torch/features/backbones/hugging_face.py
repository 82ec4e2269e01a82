"""Any audio model of `transformers` as an encoder of waveforms, frozen or to be fine-tuned."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from collannot_torch.errors import CollannotError
from collannot_torch.features.backbones.hub import load_pretrained, own_seconds
from collannot_torch.features.settings import BackboneSettings
from collannot_torch.features.spectrum import squared_modulus, transforms
from collannot_torch.features.streams import Steps, Streams
from collannot_torch.features.windows import cut_windows
from collannot_torch.inference.potentials import full_precision

GPU_WINDOWS_AT_ONCE = 16


class WhisperLogMel(nn.Module):
    """Whisper's preprocessor in torch, so that it runs on a GPU and inside an exported program."""

    filters: Tensor

    def __init__(self, preprocessor: Any) -> None:
        super().__init__()
        self.samples = preprocessor.n_samples
        self.spectrogram = transforms.Spectrogram(preprocessor.n_fft, hop_length=preprocessor.hop_length, power=None)
        self.register_buffer("filters", torch.tensor(preprocessor.mel_filters).float().T, persistent=False)

    def forward(self, windows: Tensor) -> dict[str, Tensor]:
        spectra = self.spectrogram(nn.functional.pad(windows, (0, self.samples - windows.shape[1])))
        levels = (self.filters @ squared_modulus(spectra)[..., :-1]).clamp(min=1e-10).log10()
        return {"input_features": levels.maximum(levels.amax((1, 2), keepdim=True) - 8) / 4 + 1}


def _samples(preprocessor: Any, windows: Tensor) -> dict[str, Tensor]:
    """The preprocessor of wav2vec 2.0, HuBERT, WavLM and MERT in torch."""
    standardised = nn.functional.layer_norm(windows, windows.shape[1:], eps=1e-7)
    return {"input_values": standardised if preprocessor.do_normalize else windows}


def _through_numpy(preprocessor: Any, windows: Tensor) -> dict[str, Tensor]:
    """Any other preprocessor, as it is. Each window goes alone, since CLAP's treats one of a batch differently."""
    if torch.compiler.is_exporting():
        raise CollannotError(f"{type(preprocessor).__name__} is written in NumPy, so it cannot be part of a program")
    rate = preprocessor.sampling_rate
    rows = [preprocessor(row, sampling_rate=rate, return_tensors="pt") for row in windows.detach().cpu().numpy()]
    return {name: torch.cat([row[name] for row in rows]).to(windows.device) for name in rows[0]}


class HuggingFaceEncoder(nn.Module):
    """Maps windows `(windows, samples)` to the mean and deviation over time of each chosen hidden state, side by side.

    The model stays in evaluation mode, where it drops no layers and masks no frames.
    """

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        preprocessor = load_pretrained("AutoFeatureExtractor", settings)
        _check_input(settings, preprocessor)
        model = load_pretrained("AutoModel", settings, dtype=torch.float32)
        self.model = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "audio_model", model)
        self.preprocess: Callable[[Tensor], dict[str, Tensor]]
        match type(preprocessor).__name__:
            case "WhisperFeatureExtractor":
                self.preprocess = WhisperLogMel(preprocessor)
            case "Wav2Vec2FeatureExtractor":
                self.preprocess = partial(_samples, preprocessor)
            case _:
                self.preprocess = partial(_through_numpy, preprocessor)

        depth = self.model.config.num_hidden_layers
        if not settings.layers or not all(-depth - 1 <= layer <= depth for layer in settings.layers):
            raise CollannotError(f"{settings.name} has the layers 0 to {depth}, and not {list(settings.layers)}")
        self.layers = sorted({layer % (depth + 1) for layer in settings.layers})
        lists = (part for part in self.model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth)
        blocks = max(lists, key=lambda part: sum(weight.numel() for weight in part.parameters()))
        if not hasattr(self.model.config, "depths"):  # A pyramid such as CLAP's needs all its stages to end.
            del blocks[self.layers[-1] + 1 :]  # One more stays, since many models normalise their last output.
        self._blocks = list(blocks)[: self.layers[-1]]

    def forward(self, windows: Tensor) -> Tensor:
        return torch.cat(self.by_layer(windows), 1)

    def by_layer(self, windows: Tensor) -> list[Tensor]:
        """One `(windows, 2 × channels)` for each of `layers`."""
        with full_precision(windows):
            inputs = self.preprocess(windows)
        states = self.model(**inputs, output_hidden_states=True).hidden_states
        statistics = []
        for layer in self.layers:
            frames = (states[layer].flatten(2).mT if states[layer].ndim == 4 else states[layer]).to(windows.dtype)
            mean = frames.mean(1, keepdim=True)
            statistics.append(torch.cat([mean[:, 0], ((frames - mean).square().mean(1) + 1e-12).sqrt()], 1))
        return statistics

    def tune_top(self, layers: int) -> None:
        """Let only so many layers learn, counted down from the highest that is read."""
        self.requires_grad_(False)
        for block in self._blocks[::-1][:layers]:
            block.requires_grad_()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


class BackboneFeatures(nn.Module):
    """A stream `backbone_<layer>` for each layer of a frozen model, with one step for each window."""

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        self.size = settings.window_samples
        self.encoder = HuggingFaceEncoder(settings).requires_grad_(False).eval()

    def forward(self, waveforms: Tensor, lengths: Tensor) -> Streams:
        """`waveforms` `(batch, samples)` are at the backbone's sample rate."""
        windows, counts = cut_windows(waveforms, lengths, self.size, self.size)
        parts = windows.flatten(0, 1).split(1 if windows.is_cpu else GPU_WINDOWS_AT_ONCE)
        layers = zip(*map(self.encoder.by_layer, parts), strict=True)
        return {
            f"backbone_{layer}": Steps(torch.cat(values).unflatten(0, windows.shape[:2]), counts)
            for layer, values in zip(self.encoder.layers, layers, strict=True)
        }


def _check_input(settings: BackboneSettings, preprocessor: Any) -> None:
    if not hasattr(preprocessor, "sampling_rate"):
        raise CollannotError(f"{settings.name} is no audio model: its preprocessor has no sampling rate")
    if settings.sample_rate != preprocessor.sampling_rate:
        raise CollannotError(f"{settings.name} listens at {preprocessor.sampling_rate} Hz, not {settings.sample_rate}")
    if (most := own_seconds(preprocessor)) and (settings.window_seconds or 0) > most:
        raise CollannotError(f"{settings.name} hears at most {most} s at once, not {settings.window_seconds}")
