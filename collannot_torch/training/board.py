"""What TensorBoard shows of a finished run: scores, label matrices, a map of the songs, and clips with their tags."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from collannot_torch.audio.files import Stretch
from collannot_torch.audio.recording import read_waveform
from collannot_torch.errors import AudioError
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.labels import LabelTable, normalised_mutual_information
from collannot_torch.labels.vocabulary import Label
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Corpus
from collannot_torch.training.datamodule import SongDataModule
from collannot_torch.training.gradient import hyperparameters
from collannot_torch.training.trained import Trained

SHOWN_SONGS = 2000
SHOWN_LABELS = 80
CLIPS = 4
CLIP_SECONDS = 10


@torch.no_grad()
def describe(logger: TensorBoardLogger, trained: Trained, data: SongDataModule) -> None:
    writer, tagger, measures = logger.experiment, trained.tagger, trained.measures
    scores = {"F": measures.f, "macro F": measures.macro_f, "AUC": measures.auc}
    scores |= {f"F of {name}": category.f for name, category in measures.by_category.items()}
    for name, value in measures.by_value.items():
        scores |= {f"R2 of {name}": value.r2, f"correlation of {name}": value.correlation}
    scores = {name: value for name, value in scores.items() if math.isfinite(value)}
    writer.add_text("scores", _verbatim(f"{name}: {value:.4g}" for name, value in scores.items()), 0)
    logger.log_hyperparams(hyperparameters(tagger.header.config), {f"held out/{name}": scores[name] for name in scores})

    table, prediction = trained.tested
    shown = torch.randperm(len(table))[:SHOWN_SONGS].sort().values
    _projector(writer, table.subset(shown.numpy()), torch.cat([prediction.scores, prediction.values], 1)[shown])
    if len(tagger.vocabulary):
        _label_matrices(writer, tagger, data.train)
        if table.is_audio:
            _clips(writer, tagger, data.valid)


def _label_matrices(writer: SummaryWriter, tagger: Tagger, corpus: Corpus) -> None:
    table = corpus.table
    common = np.sort(np.argsort(-table.present.sum(0), kind="stable")[:SHOWN_LABELS])
    labels = [table.vocabulary.labels[label] for label in common]
    information = normalised_mutual_information(table.present[:, common], table.known[:, common])
    writer.add_figure("labels/NormMI", _matrix(information - np.diag(information.diagonal()), labels), 0, close=False)
    coupling = tagger.model(next(corpus.subset([0]).batches(tagger.header.layout, tagger.device))).potentials.coupling
    if coupling is not None:
        typical = coupling.reshape(coupling.shape[-2:]).cpu().numpy()
        writer.add_figure("labels/coupling", _matrix(typical[np.ix_(common, common)], labels), 0, close=False)


def _matrix(values: np.ndarray, labels: list[Label]) -> Figure:
    names = [_drawable(f"{category}.{label}"[:40]) for category, label in labels]
    side = 3 + 0.14 * len(names)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    extent = max(float(np.abs(values).max()), 1e-6)
    signed = values.min() < 0
    figure.colorbar(axes.imshow(values, "RdBu_r" if signed else "Reds", vmin=-extent * signed, vmax=extent), shrink=0.6)
    for place in range(1, len(labels)):
        if labels[place][0] != labels[place - 1][0]:
            for line in (axes.axhline, axes.axvline):
                line(place - 0.5, color="0.6", linewidth=0.6)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
    return figure


def _drawable(text: str) -> str:
    """What the font lacks is spelled out by its code, which tells labels apart better than a row of boxes."""
    font = get_font(findfont(FontProperties()))
    return "".join(letter if font.get_char_index(ord(letter)) else ascii(letter)[1:-1] for letter in text)


def _projector(writer: SummaryWriter, table: LabelTable, vectors: Tensor) -> None:
    names = [*(category.name for category in table.vocabulary.categories), *table.vocabulary.value_names]
    rows = [
        [
            _name(table, row),
            *(labels or "-" for labels in _words(table, table.present[row]).values()),
            *map(str, table.values[row]),
        ]
        for row in range(len(table))
    ]
    header, *cells = [[_one_line(cell) for cell in row] for row in [["song", *names], *rows]]
    writer.add_embedding(vectors.cpu(), cells, tag="songs", metadata_header=header)


def _clips(writer: SummaryWriter, tagger: Tagger, corpus: Corpus) -> None:
    table = corpus.table
    for row in torch.randperm(len(table))[:CLIPS].tolist():
        stretch = Stretch(table.songs[row], *(() if table.stretches is None else table.stretches[row].tolist()))
        try:
            waveform = read_waveform(stretch, CLIP_SECONDS)
        except AudioError:  # Its features came from an .npz, so it need not be readable.
            continue
        tag = f"clips/{_one_line(_name(table, row))}"
        true, said = _words(table, table.present[row]), _words(table, tagger.predict([corpus.songs[row]]).chosen[0])
        caption = _one_line(f"{tag}, tagged {'; '.join(filter(None, said.values())) or '-'}")
        writer.add_audio(caption, waveform / np.abs(waveform).max(initial=1), 0, SAMPLE_RATE)
        lines = (f"{category}: labelled {true[category] or '-'}; tagged {said[category] or '-'}" for category in true)
        writer.add_text(tag, _verbatim(lines), 0)


def _words(table: LabelTable, has: np.ndarray | Tensor) -> dict[str, str]:
    vocabulary = table.vocabulary
    return {
        category.name: ", ".join(label for label, yes in zip(category.labels, has[span].tolist(), strict=True) if yes)
        for category, span in zip(vocabulary.categories, vocabulary.spans, strict=True)
    }


def _name(table: LabelTable, row: int) -> str:
    return Path(table.songs[row]).name if table.is_audio else table.songs[row]


def _verbatim(lines: Iterable[str]) -> str:
    """Indented, text is not read as Markdown."""
    return "\n".join(f"    {_one_line(line)}" for line in lines)


def _one_line(text: str) -> str:
    return re.sub(r"[\s\ud800-\udfff]+", " ", text)
