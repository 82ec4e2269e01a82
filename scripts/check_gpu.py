"""Hold a GPU's results against the CPU's, and time tagging beside decoding alone. Exits with 1 if a result differs."""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from collannot_torch import Tagger
from collannot_torch.audio.decoders import Decoders, allowed_cores
from collannot_torch.audio.files import find_audio
from collannot_torch.audio.recording import Excerpt, Recording
from collannot_torch.config import load_config
from collannot_torch.extraction.analyser import Request, analyse, build_extractor
from collannot_torch.extraction.devices import DEVICE_VARIABLE
from collannot_torch.extraction.storage import SIZE_VARIABLE
from collannot_torch.features.settings import FeatureSet, FeatureSettings
from collannot_torch.inference import Decoder, Potentials
from collannot_torch.io.files import PACKAGE, cache_folder
from collannot_torch.labels import LabelTable, load_vocabulary
from collannot_torch.training import Corpus, fit

CPU = torch.device("cpu")
FEATURE_SETS: tuple[FeatureSet, ...] = ("duan", "sordo", "texture", "musicnn")
TRAINED = {"EM and Eq. 7": "duan-collective-gmm", "EM and the CRF": "duan-collective-crf", "kNN": "sordo-knn"}
READY_MADE = ("fast", "default")
COMPARED_FILES = 8
SECTION_SECONDS = 30

TOLERANCE = 0.02
"""For 99% of the values. The rest is left to discrete choices, such as a beat's place or the last neighbour."""

Work = Callable[[torch.device], Tensor]


def features(name: FeatureSet, excerpts: list[Excerpt], device: torch.device) -> Tensor:
    """Each song's mean of every stream, `(songs, values)`."""
    requests = [Request(excerpt.waveform, long_song=False) for excerpt in excerpts]
    songs = analyse(build_extractor(FeatureSettings((name,)), device), requests, device)
    return torch.stack([torch.cat([values.mean(0) for values in song.values()]) for song in songs])


def generated_corpus(songs: int) -> Corpus:
    """Correlated labels within the counts of Duan's Table 1, and beats that show them faintly."""
    torch.manual_seed(0)
    vocabulary = load_vocabulary("duan2008")
    present = Decoder(vocabulary)(Potentials(torch.randn(songs, 8) @ torch.randn(8, len(vocabulary)) - 2))
    centres = 0.1 * present.float() @ torch.randn(len(vocabulary), 32) + 0.3 * torch.randn(songs, 32)
    labels = present.numpy()
    table = LabelTable(tuple(map(str, range(songs))), False, vocabulary, labels, labels | True, np.arange(songs))
    return Corpus(table, [{"features": centre + torch.randn(60, 32)} for centre in centres])


def trained(name: str, corpus: Corpus, device: torch.device) -> Tensor:
    """The training songs' held-out probabilities."""
    os.environ[DEVICE_VARIABLE] = str(device)
    return fit(corpus, load_config(name, ["crf.steps=30", "pair_threshold=0.3"])).held_out.scores


def tagged(name: str, files: list[str], device: torch.device) -> Tensor:
    songs = Tagger.load(name, device).tag(files)
    return torch.tensor([[p for scores in song["scores"].values() for p in scores.values()] for song in songs])


def checks(files: list[str], songs: int) -> Iterator[tuple[str, Work, bool]]:
    """A name, the work, and whether its results are probabilities."""
    excerpts = [next(iter(Recording(file, SECTION_SECONDS))) for file in files]
    for features_name in FEATURE_SETS:
        yield f"Features: {features_name}", partial(features, features_name, excerpts), False
    corpus = generated_corpus(songs)
    for title, name in TRAINED.items():
        yield f"Training: {title}", partial(trained, name, corpus), True
    for name in READY_MADE:
        yield f"Tagging: {name}", partial(tagged, name, files), True


def timed(work: Callable[..., Tensor], *arguments: object) -> tuple[Tensor, float]:
    """All work ends with a copy to the CPU, so the device has finished when the clock is read."""
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def compare(files: list[str], songs: int, device: torch.device) -> bool:
    print("| Work | 99% differ by under | Largest | CPU (s) | Device (s) | Agrees |\n|---|--:|--:|--:|--:|---|")
    agreements = []
    for title, work, are_probabilities in checks(files, songs):
        (expected, cpu_seconds), (result, seconds) = timed(work, CPU), timed(work, device)
        scale = 1 if are_probabilities else expected.abs().amax(0) + 0.01
        differences = ((result - expected).abs() / scale).numpy()
        usual, largest = np.quantile(differences, [0.99, 1])
        agreements.append(usual < TOLERANCE)
        cells = f"{usual:.1e} | {largest:.1e} | {cpu_seconds:.1f} | {seconds:.1f} | {'yes' if agreements[-1] else 'NO'}"
        print(f"| {title} | {cells} |", flush=True)
    return all(agreements)


def decoded(files: list[str]) -> Tensor:
    """Each file's duration. The decoders are those of tagging, and nothing listens to them."""
    decoders = Decoders(allowed_cores())
    with ThreadPoolExecutor(allowed_cores()) as threads:
        read = threads.map(lambda file: decoders.read(Recording(file, SECTION_SECONDS), lambda _: None), files)
        return torch.tensor([recording.duration for recording in read])


def throughput(files: list[str], device: torch.device) -> None:
    print(
        f"\n| {len(files)} files on {allowed_cores()} cores | Seconds | × real time | × decoding |\n|---|--:|--:|--:|"
    )
    decoded(files[: allowed_cores()])  # Starts the decoders' processes.
    durations, floor = timed(decoded, files)
    tagging = {f"Tagging: {name}": timed(tagged, name, files, device)[1] for name in READY_MADE}
    for title, seconds in ({"Decoding alone": floor} | tagging).items():
        print(f"| {title} | {seconds:.1f} | {durations.sum() / seconds:.0f} | {seconds / floor:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "audio", nargs="*", default=[PACKAGE / "clips"], help="files or folders; else the example clips"
    )
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--files", type=int, default=256, help="how many to time; too few are repeated")
    parser.add_argument("--songs", type=int, default=2000, help="how many to generate for training")
    arguments = parser.parse_args()
    device, originals = arguments.device, list(islice(find_audio(arguments.audio), arguments.files))
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU here; --device cpu tries the script without one")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name(device) if device.type == 'cuda' else device}\n")

    with tempfile.TemporaryDirectory() as scratch:
        # Features from the cache would prove nothing, and the backbone's weights need no second download.
        (weights := cache_folder() / "musicnn").mkdir(parents=True, exist_ok=True)
        Path(scratch, weights.name).symlink_to(weights.resolve())
        os.environ.update({"COLLANNOT_CACHE": scratch, SIZE_VARIABLE: "0"})
        agrees = compare(originals[:COMPARED_FILES], arguments.songs, device)
        numbered = enumerate(islice(cycle(originals), len(originals), arguments.files))
        repeats = [str(shutil.copy(file, Path(scratch, f"{n}{Path(file).suffix}"))) for n, file in numbered]
        throughput(originals + repeats, device)
    raise SystemExit(0 if agrees else 1)


if __name__ == "__main__":
    main()
