"""The measured parts of the model card."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from .evidence import GENRES, QUESTIONS, VOCABULARY, Question
from .measurement import HeldOut, auc, gain, log_loss
from .songs import Songs

_TEACHERS = {"msd": "MSD", "mtt": "MTT", "tracker": "beat tracker", "key": "key finder"}


@dataclass(frozen=True)
class Result:
    """One model's measurements."""

    plain: HeldOut
    with_cal500: HeldOut
    auc_by_set_alone: float


def write_sections(card: Path, sections: dict[str, str]) -> None:
    """Each section replaces what lies between the comments `<!-- name -->` and `<!-- end -->`."""
    text = card.read_text(encoding="utf-8")
    for name, content in sections.items():
        before, _, after = re.split(f"(?s)(<!-- {name} -->.*?<!-- end -->)", text)
        text = f"{before}<!-- {name} -->\n{content}\n<!-- end -->{after}"
    card.write_text(text, encoding="utf-8")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def people_table(songs: Songs, results: dict[str, Result]) -> str:
    """The labels that people gave."""
    answers = songs.people
    columns = [auc(songs.teacher, answers, songs.sets)]
    for result in results.values():
        said = result.plain.said
        hits = (said * answers).nansum(0)
        columns += [auc(result.plain.probabilities, answers, songs.sets), 200 * hits / (said + answers).nansum(0)]
    names = [f"`{name}` {measure}" for name in results for measure in ("AUC", "F")]
    measures = torch.stack(columns, 1)
    rows = [
        [_name(question), _people(question), _teacher(question), _count(own), *_cells(values)]
        for question, own, values in zip(QUESTIONS, answers.T, measures, strict=True)
        if question.has
    ]
    taught = measures[~measures[:, 0].isnan()].mean(0)
    rows.append(["Mean where there is a teacher", "", "", "", *_cells(taught)])
    return table(["Label", "People", "Teacher", "Songs", "Teacher AUC", *names], rows, 3)


def teacher_table(songs: Songs, results: dict[str, Result]) -> str:
    """The labels that rest on a teacher alone."""
    taught = (songs.teacher > 0).float()
    scores = [result.plain.probabilities for result in results.values()]
    columns = [auc(score, taught, songs.sets) for score in scores]
    columns += [auc(score, songs.tags, songs.sets) for score in (songs.teacher, *scores)]
    places = [place for place, question in enumerate(QUESTIONS) if not question.has]
    measures = torch.stack(columns, 1)[places]
    rows = [
        [_name(QUESTIONS[place]), _teacher(QUESTIONS[place]), _count(songs.tags[:, place]), *_cells(values)]
        for place, values in zip(places, measures, strict=True)
    ]
    rows.append(["Mean", "", "", *_cells(measures.nanmean(0))])
    agreements, against_tags = ([f"`{name}` {what}" for name in results] for what in ("agreement", "AUC"))
    return table(["Label", "Teacher", "Tagged songs", *agreements, "Teacher AUC", *against_tags], rows, 2)


def design_table(songs: Songs, results: dict[str, Result]) -> str:
    """What the couplings earn, and what a song's data set does."""
    everything = torch.where(songs.people.isnan(), songs.tags, songs.people)
    beyond_genre = everything.clone()
    beyond_genre[:, GENRES] = torch.nan

    def fall(before: Tensor, after: Tensor, answers: Tensor) -> str:
        return "{:+.1f} ± {:.1f}".format(*gain(log_loss(before, answers), log_loss(after, answers), songs.artists))

    columns = [
        [
            fall(result.plain.probabilities, result.plain.given_genre, beyond_genre),
            fall(result.plain.probabilities, result.with_cal500.probabilities, everything),
            fall(result.plain.given_genre, result.with_cal500.given_genre, beyond_genre),
            f"{result.auc_by_set_alone:.1f}",
        ]
        for result in results.values()
    ]
    names = [
        "Gain in the other categories from giving the genre, %",
        "Gain from CAL500's couplings, %",
        "Gain from CAL500's couplings with the genre given, %",
        "AUC on labels shuffled within each data set",
    ]
    return table(["", *(f"`{name}`" for name in results)], zip(names, *columns, strict=True))


def _name(question: Question) -> str:
    category, label = VOCABULARY.labels[question.label]
    return (
        f"{category} {label} or {VOCABULARY.labels[question.label + 2][1]}" if question.scale else f"{category} {label}"
    )


def _people(question: Question) -> str:
    return ", ".join(dict.fromkeys(word.split(".")[0] for word in question.has))


def _teacher(question: Question) -> str:
    return ", ".join(dict.fromkeys(_TEACHERS[name.split(".")[0]] for name in question.teacher)) or "–"


def _count(answers: Tensor) -> str:
    return f"{int(answers.nansum())} of {known}" if (known := int((~answers.isnan()).sum())) else "–"


def _cells(values: Tensor) -> list[str]:
    return ["–" if value.isnan() else f"{value:.1f}" for value in values]
