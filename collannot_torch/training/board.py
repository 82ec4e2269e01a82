"""What TensorBoard shows of a finished run: scores, label matrices, a map of the songs, and clips with their tags."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from collannot_torch.audio.recording import read_waveform
from collannot_torch.features.settings import SAMPLE_RATE
from collannot_torch.labels import LabelTable, normalised_mutual_information
from collannot_torch.labels.measures import Predicted, measure
from collannot_torch.labels.vocabulary import Label
from collannot_torch.models.decision import Prediction
from collannot_torch.tagger import Tagger
from collannot_torch.training.data import Corpus
from collannot_torch.training.job import Fitted, Job

SHOWN_SONGS = 2000
SHOWN_LABELS = 80
CLIPS = 4
CLIP_SECONDS = 10


def describe(writer: SummaryWriter, tagger: Tagger, job: Job, fitted: Fitted, valid: Corpus | None) -> None:
    shown = torch.randperm(len(job.watched))[:SHOWN_SONGS].sort().values
    corpus = job.corpus.subset(job.watched[shown].cpu().numpy())
    probabilities = fitted.probabilities[shown]
    chosen = tagger.decision.for_expected_f(probabilities)
    _scores(writer, "train", corpus.table, Prediction(probabilities, chosen))
    if valid is not None:
        _scores(writer, "valid", valid.table, tagger.predict(valid.songs))

    table = job.corpus.table
    common = np.sort(np.argsort(-table.present.sum(0), kind="stable")[:SHOWN_LABELS])
    labels = [table.vocabulary.labels[label] for label in common]
    information = normalised_mutual_information(table.present[:, common], table.known[:, common])
    writer.add_figure("labels/NormMI", _matrix(information - np.diag(information.diagonal()), labels), 0, close=False)
    coupling = tagger.model(next(job.batches())).belief.coupling
    if coupling is not None:
        typical = coupling.reshape(-1, *coupling.shape[-2:]).mean(0).cpu().numpy()
        writer.add_figure("labels/coupling", _matrix(typical[np.ix_(common, common)], labels), 0, close=False)

    _projector(writer, corpus.table, fitted.vectors[shown])
    if table.is_audio:
        _clips(writer, tagger, corpus if valid is None else valid)


def _scores(writer: SummaryWriter, part: str, table: LabelTable, prediction: Prediction) -> None:
    if not table.present.any():
        return
    measures = measure(table, Predicted(*(part.cpu().numpy() for part in prediction)))
    overall = {"F": measures.f, "macro F": measures.macro_f, "AUC": measures.auc}
    scores = overall | {f"F of {name}": own.f for name, own in measures.by_category.items()}
    for name, value in scores.items():
        writer.add_scalar(f"{part}/{name}", value, 0)
    writer.add_text(f"scores/{part}", _verbatim(f"{name}: {value:.1f}" for name, value in scores.items()), 0)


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
    categories = [category.name for category in table.vocabulary.categories]
    rows = [
        [_name(table, row), *(labels or "-" for labels in _words(table, table.present[row]).values())]
        for row in range(len(table))
    ]
    header, *cells = [[_one_line(cell) for cell in row] for row in [["song", *categories], *rows]]
    writer.add_embedding(vectors.cpu(), cells, tag="songs", metadata_header=header)


def _clips(writer: SummaryWriter, tagger: Tagger, corpus: Corpus) -> None:
    table = corpus.table
    for row in torch.randperm(len(table))[:CLIPS].tolist():
        if not Path(table.songs[row]).is_file():  # Its features came from an .npz.
            continue
        tag = f"clips/{_one_line(_name(table, row))}"
        true, said = _words(table, table.present[row]), _words(table, tagger.predict([corpus.songs[row]]).chosen[0])
        caption = _one_line(f"{tag}, tagged {'; '.join(filter(None, said.values())) or '-'}")
        waveform = read_waveform(table.songs[row], CLIP_SECONDS)
        writer.add_audio(caption, waveform / max(1.0, float(np.abs(waveform).max())), 0, SAMPLE_RATE)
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
