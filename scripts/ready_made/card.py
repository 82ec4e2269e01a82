"""Measure a model on artists that it has not heard, and write the figures into the model card."""

import re
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from .clips import FOLDS, Clip, as_word
from .models import Material
from .tables import RULES, VOCABULARY

LABELS = {
    category.name: VOCABULARY.names[span]
    for category, span in zip(VOCABULARY.categories, VOCABULARY.spans, strict=True)
}
GENRES = "Blues Classical Country Electronic Folk Hip-Hop Jazz Latin Pop R&B Reggae Rock"
GENRE_SETS, MOOD_SETS = ("4q", "emotify", "gtzan"), ("4q", "emotify", "soundtracks")
RATED = {"mood.Happy": "happy", "mood.Sad": "sad", "mood.Tender": "tender", "mood.Aggressive": "anger"}
FELT = 4
"""A soundtrack has a mood from this mean rating, which is the middle of the listeners' scale."""

TAGGED = {
    "instrument.Acoustic Guitar": "acoustic_guitar acoustic classical_guitar",
    "instrument.Electric Guitar": "electric_guitar",
    "instrument.Piano": "piano",
    "instrument.Strings": "strings violin violins cello orchestra",
    "instrument.Synthesizer": "synth synthesizer",
    "instrument.Drums": "drums drum beat beats",
    "texture.Acoustic": "acoustic acoustic_guitar classical folk",
    "texture.Electric": "electric_guitar rock",
    "texture.Synthetic": "electronic electro electronica synth synthesizer techno",
    "genre.Funk": "funk funky",
}
"""The nearest of the tags that TagATune's players gave to other excerpts of Emotify's songs."""

BINS = 10


class HeldOut:
    """What a model says of each clip when it is built without the clip's fold."""

    def __init__(self, clips: list[Clip], scores: dict[str, np.ndarray], chosen: dict[str, np.ndarray]) -> None:
        self.clips, self.scores, self.chosen = clips, scores, chosen

    def having(self, *words: str) -> np.ndarray:
        return np.array([not clip.words.isdisjoint(words) for clip in self.clips])

    def answers(self, label: str, data_set: str) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities for a data set's clips, and what people said. Both are empty if the set lacks the label."""
        said, asked = self.having(*_words_for(label)), self.having(data_set)
        if label.startswith(("genre", "style")):
            asked &= self.having(f"{data_set}.has.genre")
        if label == "genre.Electronic":  # Beside these, 4Q's Electronic is mostly metal, pop or new age.
            asked &= ~(said & self.having("4q.pop/rock", "4q.new_age"))
        if data_set == "soundtracks" and label in RATED:
            said = self.ratings(RATED[label]) >= FELT
        asked &= said[asked].any() and not said[asked].all()
        return self.scores[label][asked], said[asked]

    def ratings(self, name: str) -> np.ndarray:
        return np.array([dict(clip.ratings).get(f"rating.{name}", np.nan) for clip in self.clips])

    def auc(self, label: str, *data_sets: str) -> float:
        """Only pairs of clips from one data set count, so that telling the sets apart earns nothing."""
        parts = [part for data_set in data_sets if len((part := self.answers(label, data_set))[0])]
        pairs = [said.sum() * (~said).sum() for _, said in parts]
        return 100 * np.average([roc_auc_score(said, scores) for scores, said in parts], weights=pairs)

    def auc_by_tags(self, label: str) -> float:
        said, asked = (
            self.having(*(f"emotify.tags.{tag}" for tag in TAGGED[label].split())),
            self.having("emotify.has.tags"),
        )
        return 100 * roc_auc_score(said[asked], self.scores[label][asked])

    def share(self, label: str, *words: str) -> float:
        """The percentage of the clips with one of these words that get the label."""
        return 100 * self.chosen[label][self.having(*words)].mean()


def cross_validate(material: Material, name: str) -> HeldOut:
    folds, songs = np.array([clip.fold for clip in material.clips]), material.corpus(name)
    scores = np.zeros((len(folds), len(VOCABULARY) + len(VOCABULARY.values)))
    chosen = np.zeros((len(folds), len(VOCABULARY)), bool)
    for fold in range(FOLDS):
        tagger = material.train(name, without=compress(material.clips, folds == fold))
        said = tagger.predict(songs.subset(folds == fold).songs)
        scores[folds == fold], chosen[folds == fold] = np.hstack([said.scores, said.values]), said.chosen
    columns = dict(zip([*VOCABULARY.names, *VOCABULARY.value_names], scores.T, strict=True))
    return HeldOut(material.clips, columns, dict(zip(VOCABULARY.names, chosen.T, strict=True)))


def calibration_error(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """The mean gap between probability and frequency, over `BINS` equal ranges of probability."""
    scores, said = map(np.concatenate, zip(*parts, strict=True))
    return np.abs(np.bincount((BINS * scores).astype(int).clip(max=BINS - 1), scores - said)).sum() / len(said)


def aucs(held: HeldOut) -> dict[str, str]:
    dance = [name for name in LABELS["genre"] + LABELS["style"] if f"ishkur.{_word(name)}" in _words_for(name)]
    by_tags = {name: held.auc_by_tags(name) for name in TAGGED}
    rows = {name: held.auc(f"genre.{name}", *GENRE_SETS) for name in GENRES.split()}
    rows["Metal, on nine clips"] = held.auc("style.Metal", "gtzan")
    rows[f"Ishkur's {len(dance)} genres and styles, mean"] = np.mean([held.auc(name, "ishkur") for name in dance])
    rows |= {name.removeprefix("mood."): held.auc(name, *MOOD_SETS) for name in LABELS["mood"]}
    rows["Funk, against TagATune"] = by_tags.pop("genre.Funk")
    rows["Instruments and textures, mean against TagATune"] = np.mean(list(by_tags.values()))
    return {name: f"{value:.1f}" for name, value in rows.items()}


def right_answers(held: HeldOut) -> dict[str, str]:
    nobody = "vocal.Instrumental"
    right = [(held.chosen[name] & held.having(f"mir1k.{_word(name)}")).sum() for name in LABELS["vocal"]]
    rows = {
        "Speech is Speech, of 30 clips": held.share("kind.Speech", "speech"),
        "Music is Music": held.share("kind.Music", "music"),
        "A karaoke backing track is Instrumental": held.share(nobody, "mir1k.instrumental"),
        "A sung karaoke song has a singer": 100 - held.share(nobody, "mir1k.male", "mir1k.female"),
        "The same, sung for only 30 to 70% of its one section": 100 - held.share(nobody, "made.in_part.mir1k"),
        "Either kind of karaoke gets its Male, Female or Instrumental": 100 * sum(right) / held.having("mir1k").sum(),
    }
    return {name: f"{value:.1f}" for name, value in rows.items()}


def calibration(held: HeldOut) -> dict[str, str]:
    recorded, rated = held.having("music", "speech"), held.having("soundtracks")
    sets = {"genre": (*GENRE_SETS, "ishkur"), "style": ("gtzan", "ishkur"), "mood": MOOD_SETS}
    parts = {"kind": [(held.scores[name][recorded], held.having(_word(name))[recorded]) for name in LABELS["kind"][:2]]}
    parts |= {of: [held.answers(name, one) for name in LABELS[of] for one in own] for of, own in sets.items()}
    karaoke = held.having("mir1k")
    parts["Instrumental"] = [(held.scores["vocal.Instrumental"][karaoke], held.having("mir1k.instrumental")[karaoke])]
    rows = {f"Calibration error of {name}": f"{calibration_error(own):.3f}" for name, own in parts.items()}
    for name in VOCABULARY.value_names:
        correlation = np.corrcoef(held.scores[name][rated], held.ratings(name)[rated])[0, 1]
        rows[f"Correlation of `{name}` with the soundtracks' ratings"] = f"{correlation:.2f}"
    return rows


def write_card(card: Path, results: list[HeldOut]) -> None:
    """Replace the rows of the table below each comment, such as `<!-- aucs -->`, that names one of the functions."""
    text = card.read_text(encoding="utf-8")
    for measure in (aucs, right_answers, calibration):
        columns = list(map(measure, results))
        rows = "".join(f"| {name} | {' | '.join(column[name] for column in columns)} |\n" for name in columns[0])
        text = re.sub(rf"(<!-- {measure.__name__} -->\n.*\n.*\n)(\|.*\n)*", rf"\1{rows}", text)
    card.write_text(text, encoding="utf-8")


def _word(label: str) -> str:
    return as_word(label.partition(".")[2])


def _words_for(label: str) -> set[str]:
    """The words by which people said that a clip has the label."""
    return {word for words, target in RULES[label] if target == 1 for word in words}
